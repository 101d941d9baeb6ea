// Package spec reads paddock-bench.toml, the file in which a repository says
// how it is benchmarked.
package spec

import (
	"cmp"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/tomlfile"
)

// Spec is a benchmark. A command is a program and its arguments, with no shell.
type Spec struct {
	Setup          [][]string      `toml:"setup" json:"setup,omitempty" example:"[['make', 'all']]"`
	Checks         [][]string      `toml:"checks" json:"checks,omitempty" example:"[['make', 'test']]"`
	Run            []string        `toml:"run" json:"run" example:"['make', 'bench']"`
	Format         format.Name     `toml:"format" json:"format"`
	Repetitions    int             `toml:"repetitions" json:"repetitions"`
	MaxRepetitions int             `toml:"max_repetitions" json:"max_repetitions,omitempty"`
	Timeout        Duration        `toml:"timeout" json:"timeout" example:"'20m'"`
	MaxOutput      bytesize.Size   `toml:"max_output" json:"max_output" example:"'16M'"`
	Frozen         []string        `toml:"frozen" json:"frozen,omitempty"`
	Inputs         []string        `toml:"inputs" json:"inputs,omitempty"`
	Env            []string        `toml:"env" json:"env,omitempty" example:"['HF_TOKEN']"`
	Artifacts      []string        `toml:"artifacts" json:"artifacts,omitempty"`
	Probes         [][]string      `toml:"probes" json:"probes,omitempty" example:"[['cc', '--version']]"`
	Metrics        map[string]Rule `toml:"metrics" json:"metrics,omitempty"`
}

// MostPairs bounds how often a candidate is measured beside the baseline.
func (s Spec) MostPairs() int { return cmp.Or(s.MaxRepetitions, min(5*s.Repetitions, maxRepetitions)) }

// Load reads and validates the spec at path, and fills in the defaults.
func Load(path string) (Spec, error) {
	s := Spec{Format: format.JSON, Repetitions: 6, Timeout: Duration{20 * time.Minute}, MaxOutput: 16 * bytesize.MiB}
	file, err := tomlfile.Read(path, &s)
	if errors.Is(err, fs.ErrNotExist) {
		return Spec{}, advice.Wrap(err, "Write one with `paddock bench init`.")
	} else if err != nil {
		return Spec{}, err
	}
	s.Format = tomlfile.Word(s.Format)
	for pattern, rule := range s.Metrics {
		rule.Better = tomlfile.Word(rule.Better)
		s.Metrics[pattern] = rule
	}
	return s, s.validate(file)
}

//go:embed template.toml
var template string

// Init writes a commented spec at path, unless there is a file already.
func Init(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return advice.Wrap(err, "Edit it, or remove it to start again.")
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(template)
	return errors.Join(err, f.Close())
}
