// Package timeline is Tarn's commit protocol: the numbered commits of a table,
// the State that each one leaves, and the checkpoints that make a State quick
// to load. Ordinary programs use package table instead.
//
// Commit N is one small object, created by put-if-absent. Whoever creates it
// has won; everyone else reads it and tries N+1. Numbers have no gaps and their
// objects are never deleted, so a stalled writer can never commit into the
// past, and the newest commit can be found by bisection with no listing.
//
// A writer copies the newest State with [State.Draft], changes the copy, and
// hands both to [Timeline.Append], which stores their difference. The package
// does not know why a State changed, or whether two changes conflict.
//
// An index of your own reads a [State] and returns a [Run]. Writing commits, with
// [Timeline] and [Namer], is part of the engine, and may change in any release.
package timeline
