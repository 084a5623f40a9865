// Command tokens prints the terms of texts, for the tests that compare them with Lance's.
// Its argument is the settings in JSON. It reads a JSON list of texts, and writes for each
// a list of terms with their positions.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/lakegraft/graft/lance/internal/analyzer"
)

func main() {
	settings, err := analyzer.ParseSettings([]byte(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	var texts []string
	if err := json.NewDecoder(os.Stdin).Decode(&texts); err != nil {
		log.Fatal(err)
	}
	vocabulary := analyzer.NewVocabulary(settings)
	all := make([][][2]any, len(texts))
	for i, text := range texts {
		all[i] = [][2]any{}
		for n, term := range vocabulary.Append(nil, []byte(text)) {
			if term != analyzer.Dropped {
				all[i] = append(all[i], [2]any{string(vocabulary.At(term)), uint32(n) * settings.PositionStep()})
			}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(all); err != nil {
		log.Fatal(err)
	}
}
