package textfile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// sampleRecords is how many records decide the delimiter and the header's line.
const sampleRecords = 40

// dialect is one way to read a delimited file.
type dialect struct {
	Delimiter byte
	Padded    bool
	// FirstLine is that of the header or, where there is none, of the first row.
	FirstLine int64
	// HeaderLine is 0 if there is no header.
	HeaderLine int64
}

// sample is the outline of one record that is not empty.
type sample struct {
	line          int64
	width, filled int
	known         int  // fields that the caller knows as column names
	unquoted      int  // fields after the first that are filled and have no quotes
	spaces        int  // delimiters that a space follows
	numeric       bool // some field starts like a number
	lone          bool // only the first field is filled
	gapped        bool // an empty row came before it
}

func takeSamples(in *lineBuffer, delimiter byte, c *columnSet) (samples []sample) {
	s, data, line, gapped := newSplitter(delimiter, in.file.options), in.rest, in.line, false
	s.padded = true
	for len(data) > 0 && len(samples) < sampleRecords {
		size, lines, err := s.split(data, in.eof)
		if err != nil {
			break
		}
		r := sample{line: line, width: len(s.fields), gapped: gapped}
		for i, f := range s.fields {
			value := strings.TrimSpace(string(f.value[:min(len(f.value), 1<<10)]))
			if value == "" {
				continue
			}
			r.filled++
			if i > 0 && !f.quoted {
				r.unquoted++
			}
			r.numeric = r.numeric || strings.Trim(value, "0123456789+-.,") == ""
			if (len(samples) == 0 || samples[0].known < samples[0].filled) && c.hint.Knows(value) {
				r.known++
			}
		}
		r.lone = r.filled == 1 && !s.fields[0].blank()
		r.spaces = bytes.Count(data[:size], []byte{delimiter, ' '})
		gapped = r.filled == 0
		if !gapped {
			samples = append(samples, r)
		}
		data, line = data[size:], line+lines
	}
	return samples
}

// findHeader returns the index of the header among samples: the record that has
// the most known names or, failing that, the first one below a title.
func findHeader(samples []sample) (header int) {
	for i, r := range samples {
		if r.known > samples[header].known && (samples[header].known == 0 || samples[header].filled < r.known) {
			header = i
		}
	}
	if samples[header].known > 0 {
		return header
	}
	// A title is made of lone cells, or is narrower than the table and set off
	// by an empty row. Anything else might be data, and is never dropped.
	allLone, widest := true, 0
	for i, r := range samples {
		if i > 0 && r.filled > widest && (allLone || r.gapped) && !r.numeric && agreement(samples[i:]) > 50 {
			return i
		}
		allLone, widest = allLone && r.lone, max(widest, r.filled)
		if i > 0 && r.numeric && !r.lone && widest > 2 {
			break
		}
	}
	return 0
}

// agreement is the percentage of records that are as wide as the first.
func agreement(samples []sample) int {
	same := 0
	for _, r := range samples {
		if r.width == samples[0].width {
			same++
		}
	}
	return 100 * same / len(samples)
}

// isPadded reports whether a space after a delimiter is the file's layout, and not
// part of a value. The header must have every such space. Rows may lack it before a
// quoted or empty field, where writers and editors often leave it out.
func isPadded(samples []sample) bool {
	header := samples[0]
	if len(samples) == 1 || header.width == 1 || header.spaces < header.width-1 {
		return false
	}
	return !slices.ContainsFunc(samples, func(r sample) bool { return r.spaces < r.unquoted })
}

// hasTwoHeaders reports whether the header seems to group the columns, as merged
// cells of a spreadsheet do, and the next record to name them.
func hasTwoHeaders(samples []sample) bool {
	if len(samples) < 3 {
		return false
	}
	groups, names, row := samples[0], samples[1], samples[2]
	return groups.known == 0 && groups.filled < names.filled && names.filled == names.width && !names.numeric && row.numeric
}

// detect chooses among delimiters, the first of them on a tie. It also returns the
// samples from the header on.
func detect(in *lineBuffer, delimiters []byte, c *columnSet) (best dialect, bestSamples []sample) {
	options := in.file.options
	best = dialect{Delimiter: delimiters[0], FirstLine: in.line}
	// Evidence is compared in order: the header names that the caller knows,
	// whether the header has several fields, the percentage of the following
	// records that have as many, and that number.
	var bestEvidence [4]int
	for _, delimiter := range delimiters {
		samples := takeSamples(in, delimiter, c)
		if len(samples) == 0 {
			continue
		}
		if options.HeaderLine == 0 && len(options.Names) == 0 {
			samples = samples[findHeader(samples):]
		}
		header := samples[0]
		evidence := [...]int{header.known, min(header.width, 2), agreement(samples), header.width}
		if len(options.Names) > 0 {
			evidence[0] = 0
			if header.width == len(options.Names) {
				evidence[0] = header.width
			}
		}
		if header.width == 1 { // says nothing of the delimiter
			evidence[2] = 0
		}
		if slices.Compare(evidence[:], bestEvidence[:]) > 0 {
			best = dialect{Delimiter: delimiter, Padded: isPadded(samples), FirstLine: header.line}
			bestSamples = samples
			bestEvidence = evidence
		}
	}
	return best, bestSamples
}

// settleDialect reads the start of a file.
func settleDialect(in *lineBuffer, c *columnSet) (dialect, error) {
	f := in.file
	if err := in.fillSample(2 * sampleRecords); err != nil {
		return dialect{}, err
	}
	if err := f.checkStart(in.rest); err != nil {
		return dialect{}, err
	}
	delimiters, first := []byte(",;\t|"), int64(f.options.HeaderLine)
	if f.Format == "tsv" {
		delimiters = []byte("\t,;|")
	}
	if rest, ok := bytes.CutPrefix(in.rest, []byte("sep=")); ok && len(rest) > 1 && (rest[1] == '\r' || rest[1] == '\n') &&
		bytes.IndexByte(delimiters, rest[0]) >= 0 {
		delimiters, first = []byte{rest[0]}, max(first, 2) // Excel's way to name it
	}
	if given := f.options.delimiter(); given != 0 {
		delimiters = []byte{given}
	}
	if err := in.skipLines(first); err != nil {
		return dialect{}, err
	}
	if f.options.HeaderLine > 0 && in.total > 0 && in.eof && len(in.rest) == 0 {
		return dialect{}, fault.Input("%s has no line %d; check --header-line", f.Name, first)
	}
	found, samples := detect(in, delimiters, c)
	if f.options.HeaderLine == 0 && len(f.options.Names) == 0 && hasTwoHeaders(samples) {
		return dialect{}, f.errorf(samples[0].line, "this header leaves columns unnamed, and line %d looks like a header too; say which one names the columns with --header-line", samples[1].line)
	}
	return found, nil
}
