package lifecycle

import (
	"fmt"

	"github.com/paddock/paddock/internal/format/names"
)

// Event is news of an operation that is under way.
type Event struct {
	Guest names.Guest
	Kind  EventKind
	Text  string
	Err   error // of a Warning
}

// EventKind says what an event is about. Package sandbox documents each.
type EventKind string

// The kinds of event.
const (
	Waiting      EventKind = "waiting"
	Recovering   EventKind = "recovering"
	Booting      EventKind = "booting"
	Saving       EventKind = "saving"
	ShuttingDown EventKind = "shutting_down"
	Copying      EventKind = "copying"
	Checking     EventKind = "checking"
	Importing    EventKind = "importing"
	Output       EventKind = "output"
	Expanded     EventKind = "expanded"
	Detail       EventKind = "detail"
	Warning      EventKind = "warning"
)

func (g *Guest) emit(event Event) {
	if g.host.Events != nil {
		event.Guest = g.Files.Name
		g.host.Events(event)
	}
}

// announce reports the start of a step that takes long enough to be seen.
func (g *Guest) announce(kind EventKind, text string) { g.emit(Event{Kind: kind, Text: text}) }

// trace reports the start of a quick step.
func (g *Guest) trace(text string) { g.announce(Detail, text) }

// warn reports trouble that does not fail the operation.
func (g *Guest) warn(err error) { g.emit(Event{Kind: Warning, Text: err.Error(), Err: err}) }

func (g *Guest) warnf(format string, args ...any) { g.warn(fmt.Errorf(format, args...)) }
