// Package sdk holds no Go code. Its tests run those of the Python and TypeScript SDKs against the real binary.
package sdk

//go:generate go run ../scripts/sdktypes .
