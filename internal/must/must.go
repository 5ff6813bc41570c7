// Package must turns an error into a panic. It is for the set-up of tests, and
// for calls that only a mistake in the program can make fail.
package must

// Get returns v, and panics if err is not nil.
func Get[T any](v T, err error) T {
	Do(err)
	return v
}

// Do panics if err is not nil.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}
