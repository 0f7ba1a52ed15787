package router

import (
	"bytes"
	"time"
)

// State is the module's own map of bytes to bytes, one for each source partition. It outlasts reloads and restarts.
//
// Only OnConsume, Route and OnSend can use it. What a hook writes is taken back if it fails on that record.
type State struct{}

// DeclareState must be called from Configure by a module that uses state.
func DeclareState() State {
	declareState()
	return State{}
}

// Time returns the time by which entries expire: the partition's highest timestamp so far.
func (State) Time() int64 { return current().time() }

// Get returns nil if there is no such entry.
func (State) Get(key string) []byte {
	r := current()
	if _, isKnown := r.entries[key]; !isKnown {
		r.prefetchEntries([]string{key})
	}
	if found := r.entries[key]; r.time() < found.expires {
		return bytes.Clone(found.value)
	}
	return nil
}

// Put writes an entry that does not expire.
func (State) Put(key string, value []byte) { current().write(key, append([]byte{}, value...), never) }

// PutFor writes an entry that expires this long after Time.
func (State) PutFor(key string, value []byte, lifetime time.Duration) {
	current().write(key, append([]byte{}, value...), lifetime.Milliseconds())
}

// Remove removes an entry, if there is one.
func (State) Remove(key string) { current().write(key, nil, never) }

// Prefetch asks for many keys at once, from OnBatch. A Get of one then stays in the module.
func (State) Prefetch(keys []string) { current().prefetchEntries(keys) }
