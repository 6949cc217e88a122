package limits

// The entries by which Envoy AI Gateway says what a quota is for.
const BackendKey, ModelKey = "backend_name", "model_name_override"

// Backend is somewhere that a request could be routed to.
type Backend struct{ Name, Model string }

// Backend returns the one that the descriptor names, or the zero value.
func (d *Descriptor) Backend() (b Backend) {
	for _, e := range d.Entries {
		switch e.Key {
		case BackendKey:
			b.Name = e.Value
		case ModelKey:
			b.Model = e.Value
		}
	}
	return b
}

// GroupByBackend gives one [Descriptor.Group] to the descriptors that name one backend, which then has room only if all their
// quotas do.
func (c *Call) GroupByBackend() {
	var groups map[Backend]uint16
	for i := range c.Descriptors {
		b := c.Descriptors[i].Backend()
		if b == (Backend{}) {
			continue
		}
		if groups == nil {
			groups = map[Backend]uint16{}
		}
		if groups[b] == 0 {
			groups[b] = uint16(len(groups) + 1)
		}
		c.Descriptors[i].Group = groups[b]
	}
}
