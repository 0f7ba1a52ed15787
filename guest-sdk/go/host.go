package router

import (
	"fmt"
	"sync"
)

// The values are the contract's.
const (
	levelDebug uint32 = iota
	levelInfo
	levelWarn
	levelError
)

// Labels tell the series of a counter apart.
type Labels map[string]string

// Debugf writes a line to the router's log.
func Debugf(format string, arguments ...any) { log(levelDebug, fmt.Sprintf(format, arguments...)) }

// Infof writes a line to the router's log.
func Infof(format string, arguments ...any) { log(levelInfo, fmt.Sprintf(format, arguments...)) }

// Warnf writes a line to the router's log.
func Warnf(format string, arguments ...any) { log(levelWarn, fmt.Sprintf(format, arguments...)) }

// Errorf writes a line to the router's log.
func Errorf(format string, arguments ...any) { log(levelError, fmt.Sprintf(format, arguments...)) }

// Count adds to a counter that is published with the router's metrics.
func Count(name string, amount uint64, labels Labels) { count(name, amount, labels) }

var isExplaining = sync.OnceValue(hostIsExplaining)

// Explain adds a line to what "router explain" shows for this record, formatted as by fmt.Sprintf.
// In any other command it does nothing.
func Explain(format string, arguments ...any) {
	if isExplaining() {
		explain(fmt.Sprintf(format, arguments...))
	}
}

// Now returns the milliseconds since the Unix epoch.
func Now() int64 { return now() }

// DeclareTopic names a topic that the module will send to. From Configure, it lets the router check it at start.
func DeclareTopic(topic string) { declareTopic(topic) }

// PartitionCount returns how many partitions a destination topic has.
func PartitionCount(topic string) (int, error) { return partitionCount(topic) }
