// Package upgrade has each released program write every kind of record that it has, stops it, and reads them all with the
// program in this tree. It builds the releases from the repository's history, so it needs git and a clone that is not
// shallow. It knows the programs only by their flags, commands and ports.
package upgrade
