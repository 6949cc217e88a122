package cli

import "envoy-rls/internal/limits"

// parseDescriptors reads DESC arguments.
func parseDescriptors(args []string) ([]limits.Descriptor, error) {
	if len(args) > limits.MaxDescriptors {
		return nil, misuse("%d descriptors; a call holds at most %d", len(args), limits.MaxDescriptors)
	}
	descriptors := make([]limits.Descriptor, len(args))
	for i, arg := range args {
		entries, err := limits.ParseEntries(arg)
		if err != nil {
			return nil, usageError{err}
		}
		descriptors[i].Entries = entries
	}
	return descriptors, nil
}
