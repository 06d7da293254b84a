// Package upgrade checks that the gateway reads every store that a released version has written.
//
// Each file in testdata was written by the gateway of its day, and is never changed or removed.
// After a change to a stored format, add one:
//
//	go test ./test/upgrade -write store-2.sqlite
package upgrade
