// Keeps the trades of one market.
package main

import "wasm-router/router"

func route(record *router.Record) (router.Verdict, error) {
	// A delete has no market to check, and the destination may hold its key.
	if record.IsTombstone() {
		return router.Keep, nil
	}
	market, err := record.Field("marketid")
	return router.KeepIf(market.Is("nyse")), err
}

func init() {
	router.Export(router.Module{Route: route})
}

func main() {}
