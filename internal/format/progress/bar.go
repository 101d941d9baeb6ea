package progress

import (
	"fmt"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/format/bytesize"
)

// Bar shows, in place of the current step, how many bytes of a total are done.
// It may be called often, and says nothing unless it is on a terminal.
func (r *Reporter) Bar(label string, done, total int64) {
	if r == nil || !r.terminal || total <= 0 {
		return
	}
	const width = 24
	share := min(float64(done)/float64(total), 1)
	step := fmt.Sprintf("%s [%-*s] %3.0f%% of %s", label, width, strings.Repeat("=", int(share*width)), 100*share, bytesize.Size(total))

	r.mu.Lock()
	defer r.mu.Unlock()
	if step == r.step {
		return
	} else if r.step == "" {
		r.began = time.Now()
	}
	r.erase()
	r.step = step
	r.draw()
}
