package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// timings adds up the time of each stage of a merge, from its progress.
type timings struct {
	since  time.Time
	stages []string
	spent  []time.Duration
	now    int // the stage that runs
}

func startTimings() *timings {
	return &timings{since: time.Now(), stages: []string{"opening"}, spent: []time.Duration{0}}
}

// progress gives the time between stages to the earlier one, except that all
// after the writing is the commit.
func (t *timings) progress(stage string, done, total int) {
	if stage == "writing" && done == total {
		stage = "committing"
	}
	now := time.Now()
	t.spent[t.now] += now.Sub(t.since)
	t.since, t.now = now, slices.Index(t.stages, stage)
	if t.now < 0 {
		t.now, t.stages, t.spent = len(t.stages), append(t.stages, stage), append(t.spent, 0)
	}
}

func (t *timings) print(w io.Writer) {
	t.progress(t.stages[t.now], 0, 1)
	for i, stage := range t.stages {
		fmt.Fprintf(w, "%9.4f s  %s\n", t.spent[i].Seconds(), stage)
	}
}
