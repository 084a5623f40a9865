// Package analyzer turns text into the terms of a full-text index, exactly as Lance does.
// Lance makes the terms of a query itself, so any difference would hide rows from it.
//
// A tokenizer first cuts the text into tokens:
//
//	simple      runs of letters and digits
//	whitespace  runs of anything but ASCII white space
//	raw         the whole text
//	ngram       every run of so many characters
//
// Each token then passes these filters in order, each of which is optional:
//
//  1. A token that is too long is dropped.
//  2. Each character is put in lower case.
//  3. The token is stemmed, by version 3 of Snowball's English algorithm.
//  4. A stop word is dropped. So "being" goes, while "because" stays as "becaus".
//  5. Letters are folded to ASCII where they have such a form.
//
// What is left is a term. Its position is the number of its token, so a dropped token
// leaves a gap. All n-grams have the position 0.
//
// No file records which stemmer, stop words or folding made an index, and all three have
// changed between Lance's releases. This package has those of the current one.
// Settings.DiffersIn says when an earlier release would make other terms.
package analyzer
