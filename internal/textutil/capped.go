package textutil

// Capped collects the first Limit bytes that are written to it, and drops the rest.
type Capped struct {
	Limit     int
	Data      []byte
	Truncated bool
}

func (c *Capped) Write(data []byte) (int, error) {
	kept := min(len(data), c.Limit-len(c.Data))
	c.Data = append(c.Data, data[:kept]...)
	c.Truncated = c.Truncated || kept < len(data)
	return len(data), nil
}
