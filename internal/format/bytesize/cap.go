package bytesize

import "io"

// Capped is a writer that fails with Over once more than Left bytes are written.
type Capped struct {
	To   io.Writer
	Left int64
	Over error
}

func (c *Capped) Write(p []byte) (int, error) {
	if c.Left -= int64(len(p)); c.Left < 0 {
		return 0, c.Over
	}
	return c.To.Write(p)
}
