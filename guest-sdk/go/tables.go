package router

import "bytes"

// Table is the name of one of the config's tables: the latest value of each key of a topic or a file.
type Table string

// Settings returns its format, and its proto if it has one, as JSON. From Configure, it checks that there is such a table.
func (t Table) Settings() ([]byte, error) { return tableSettings(string(t)) }

// Lookup returns nil if the table has no such key. Within one batch, a key keeps its value.
func (t Table) Lookup(key string) ([]byte, error) {
	r, name := current(), tableKey{string(t), key}
	if _, isKnown := r.values[name]; !isKnown {
		if err := r.prefetchValues(string(t), []string{key}); err != nil {
			return nil, err
		}
	}
	return bytes.Clone(r.values[name]), nil
}

// Prefetch asks for many keys at once, from OnBatch. A Lookup of one then stays in the module.
func (t Table) Prefetch(keys []string) error { return current().prefetchValues(string(t), keys) }
