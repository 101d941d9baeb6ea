package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// seconds is x/perf's name for the unit, so that all formats share it.
const seconds = "sec"

func parseJSON(data []byte) ([]Metric, error) {
	var result struct {
		Metrics members
		Units   map[string]string
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := json.Unmarshal(data, &result); err != nil {
		if name, ok := bareNonFinite(data, err); ok {
			return nil, notFinite(name)
		}
		return nil, malformed(`{"metrics": {"name": 1.0}}`, err)
	}
	var metrics []Metric
	slices.SortStableFunc(result.Metrics, func(a, b member) int { return strings.Compare(a.name, b.name) })
	for _, m := range result.Metrics {
		value, err := strconv.ParseFloat(string(m.value), 64)
		if err != nil {
			return nil, fmt.Errorf("%w: it is %.40s", notFinite(m.name), m.value)
		}
		metrics = append(metrics, Metric{Name: m.name, Unit: result.Units[m.name], Samples: []float64{value}})
	}
	return metrics, nil
}

// members are those of a JSON object. A map would keep only the last of two with one name.
type members []member

type member struct {
	name  string
	value json.RawMessage
}

func (list *members) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, new(struct{})) // which takes null, and names anything else
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	_, err := dec.Token()
	for err == nil && dec.More() {
		name, _ := dec.Token() // data is valid, so this is a string
		m := member{name: name.(string)}
		err = dec.Decode(&m.value)
		*list = append(*list, m)
	}
	return err
}

// bareNonFinite names the key at which decoding met NaN or Infinity. They are
// not JSON, but Python and printf write them.
func bareNonFinite(data []byte, err error) (name string, ok bool) {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return "", false
	}
	colon := bytes.LastIndexByte(data[:syntax.Offset], ':')
	value := bytes.ToLower(bytes.TrimLeft(data[colon+1:], " \t\r\n+-"))
	quoted := bytes.Split(data[:colon+1], []byte(`"`))
	if len(quoted) < 3 || !bytes.HasPrefix(value, []byte("nan")) && !bytes.HasPrefix(value, []byte("inf")) {
		return "", false
	}
	return string(quoted[len(quoted)-2]), true
}

func malformed(want string, err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("unexpected %.40s at byte %d", mismatch.Value, mismatch.Offset)
	}
	return fmt.Errorf("the result is not %s: %w", want, err)
}
