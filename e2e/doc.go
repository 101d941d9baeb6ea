// Package e2e holds the end-to-end tests, which drive the real paddock binary
// and real guests in the lab.
package e2e
