// Package decisions measures one rate decision beside other Go limiters, in the same run:
//
//	go test ./decisions -run '^$' -bench . -count 5
//
// Every limiter gets the same keys in the same order and must admit every request.
// Semel's time includes finding the caller's owner and rule, which the others are handed.
package decisions
