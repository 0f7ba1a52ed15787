//go:build !wasip1

// Stands in for the router under go test.

package router

import (
	"errors"
	"fmt"
	"os"
	"time"
)

func log(_ uint32, text string) { fmt.Fprintln(os.Stderr, text) }

func count(string, uint64, Labels) {}

func now() int64 { return time.Now().UnixMilli() }

func hostIsExplaining() bool { return false }

func explain(string) {}

func declareTopic(string) {}

func partitionCount(string) (int, error) {
	return 0, errors.New("PartitionCount needs the router; use router test")
}

var errNoRegistry = errors.New("the schema registry needs the router; use router test")

func schemaByID(int32) (Schema, error) { return Schema{}, errNoRegistry }

func schemaByGUID(string) (Schema, error) { return Schema{}, errNoRegistry }

func latestSchema(string) (Schema, error) { return Schema{}, errNoRegistry }

func registerSchema(string, string, string) (int32, error) { return 0, errNoRegistry }

var errNoTables = errors.New("a table needs the router; use router test")

func tableSettings(string) ([]byte, error) { return nil, errNoTables }

func lookupMany(string, []byte) (reader, error) { return nil, errNoTables }

const noState = "the state needs the router; use router test"

func declareState() {}

func times() []int64 { panic(noState) }

func getMany([]byte) reader { panic(noState) }

func writeMany([]byte) { panic(noState) }
