// Package conformance holds both backends to the same answers, on a virtual clock.
package conformance
