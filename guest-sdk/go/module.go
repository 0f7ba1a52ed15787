// Package router is for writing wasm-router modules in Go.
//
// A module is a main package that calls [Export] from init:
//
//	func init() { router.Export(router.Module{Route: route}) }
//	func main() {}
package router

// Hook decides what becomes of one record. An error fails that record, and a panic is a trap.
type Hook func(record *Record) (Verdict, error)

// Module holds the hooks. The router calls only those that are set.
type Module struct {
	// Configure gets the module's config as JSON, before any hook. An error refuses the module.
	Configure func(config []byte) error

	// OnBatch sees a batch before one of the next three is given its records, to prefetch for it.
	// A panic here is a trap too, so it should pass over a record that it cannot read.
	OnBatch func(records []*Record)

	OnConsume Hook
	Route     Hook
	OnSend    Hook

	OnAcknowledgement func(acknowledgements []Acknowledgement)
	// OnCommit gets the offsets that were committed. Each is the next one to read.
	OnCommit func(offsets []Position)
	// Close is called last, on shutdown or reload, but not after a trap.
	Close func()
}

// Position is a place in a topic.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Acknowledgement is the final outcome of one copy. A number is -1 where there is none.
type Acknowledgement struct {
	Source    Position
	Topic     string
	Partition int32
	Offset    int64
	Timestamp int64
	KeySize   int64
	ValueSize int64
	// Err says why the copy was not written.
	Err error
}

var exported Module

// Export makes module the one that this program is. Call it from init, because main never runs.
func Export(module Module) {
	exported = module
}
