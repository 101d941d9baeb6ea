package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/harness"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/paths"
)

// collect fetches the evidence, and keeps it redacted and within the limits,
// which the runner is not trusted to have applied.
func (a *attempt) collect(ctx context.Context, failed bool) error {
	if failed {
		if err := a.job.Cancel(ctx); errors.Is(err, runner.ErrLost) {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "paddock-evidence-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := a.job.Fetch(ctx, dir); err != nil {
		// Not every way of copying can tell a refusal from a broken connection.
		if _, errAgain := a.job.Report(ctx, 0); errors.Is(errAgain, runner.ErrLost) {
			err = errAgain
		}
		return fmt.Errorf("fetch the evidence: %w", err)
	}
	fetched := paths.BenchTrial(dir)
	if log, err := readHead(fetched.Log(), a.job.MaxLog()); err == nil {
		if err := a.trial.KeepLog(a.redact.Excerpt(log)); err != nil {
			return err
		}
	}
	if err := a.keepArtifacts(fetched.Artifacts()); err != nil {
		return err
	}
	return a.keepResults(fetched)
}

func (a *attempt) keepArtifacts(dir string) error {
	a.trial.Artifacts = nil
	room := harness.MaxArtifactBytes
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || len(a.trial.Artifacts) == harness.MaxArtifacts {
			return nil
		}
		contents, err := readHead(dir+"/"+name, room+1)
		if size := bytesize.Size(len(contents)); err == nil && size <= room {
			room -= size
			err = a.trial.KeepArtifact(a.redact.Text(name), a.redact.Text(contents))
		}
		return err
	})
}

// keepResults reads the metrics of every round that has been begun.
func (a *attempt) keepResults(fetched paths.BenchTrial) error {
	rounds := a.job.Rounds()
	repetitions := rounds[0]
	for i, end := range rounds[1:] {
		if _, err := os.Stat(fetched.Result(rounds[i]+1, paths.BenchOwn)); err == nil {
			repetitions = end
		}
	}
	metrics, err := a.keepSide(fetched, paths.BenchOwn, repetitions)
	a.trial.Metrics = metrics
	if baseline := a.run.Baseline(); baseline != nil {
		beside, errBeside := a.keepBeside(fetched, baseline.Metrics, repetitions)
		return cmp.Or(err, errBeside, format.Covers(metrics, baseline.Metrics), format.StillWork(metrics, beside))
	} else if err != nil {
		return err
	}
	if pattern, ok := a.run.Spec.Unmatched(metrics); ok {
		var names []string
		for _, m := range metrics {
			names = append(names, m.Name)
		}
		return advice.Wrap(fmt.Errorf("a metric is missing: none matches the spec's [metrics.%q]", pattern),
			"The result has: %.500s", strings.Join(names, ", "))
	}
	return nil
}

// keepBeside returns what a candidate is compared with: the baseline's half of its pairs, or else frozen.
func (a *attempt) keepBeside(fetched paths.BenchTrial, frozen []format.Metric, repetitions int) (_ []format.Metric, err error) {
	pairs := a.trial.Pairs
	if pairs == nil {
		return frozen, nil
	}
	if text, err := readHead(fetched.Result(0, paths.BenchBaseline), format.MaxSize+1); err == nil {
		pairs.Before, _ = a.addResult(nil, text) // whatever is wrong with it is wrong with the others
	}
	pairs.Metrics, err = a.keepSide(fetched, paths.BenchBaseline, repetitions)
	if err = cmp.Or(err, format.Covers(pairs.Metrics, frozen)); err != nil {
		return nil, fmt.Errorf("the baseline, measured beside it: %w", err)
	}
	return pairs.Metrics, nil
}

// keepSide stores the tool's output for each repetition, and reads the metrics from it.
func (a *attempt) keepSide(fetched paths.BenchTrial, side paths.BenchSide, repetitions int) (metrics []format.Metric, _ error) {
	var problem error
	for n := 1; n <= repetitions; n++ {
		text, err := readHead(fetched.Result(n, side), format.MaxSize+1)
		if err != nil {
			return nil, fmt.Errorf("repetition %d has no result", n)
		}
		if err := a.trial.KeepResult(n, side, a.redact.Text(text)); err != nil {
			return nil, err
		}
		if problem == nil {
			if metrics, err = a.addResult(metrics, text); err != nil {
				problem = fmt.Errorf("repetition %d: %w", n, err)
			}
		}
	}
	return metrics, advice.Wrap(problem, "Each repetition's result is under %s.", a.trial.Dir)
}

// addResult parses before it redacts, since a secret can be part of a number.
func (a *attempt) addResult(earlier []format.Metric, text string) ([]format.Metric, error) {
	next, err := a.run.Spec.Format.Parse([]byte(text))
	if err != nil {
		// An error quotes only the start of a value, which the redactor would not recognise.
		if _, errRedacted := a.run.Spec.Format.Parse([]byte(a.redact.Text(text))); errRedacted != nil {
			err = errRedacted
		}
		return nil, err
	}
	for i, m := range next {
		next[i].Name, next[i].Unit = a.redact.Text(m.Name), a.redact.Text(m.Unit)
	}
	return format.Extend(earlier, next)
}

func readHead(path string, limit bytesize.Size) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var b strings.Builder
	_, err = io.Copy(&b, io.LimitReader(f, int64(limit)))
	return b.String(), err
}
