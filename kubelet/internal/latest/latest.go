// Package latest shares a value among goroutines that wait for it to change.
package latest

import "sync"

// A Value is ready for use, and holds T's zero value.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get returns the value.
func (v *Value[T]) Get() T {
	value, _ := v.Watch()
	return value
}

// Watch returns the value, and a channel that is closed at the next change.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set replaces the value.
func (v *Value[T]) Set(value T) { v.Update(func(old *T) { *old = value }) }

// Update edits the value, while nobody else can see it.
func (v *Value[T]) Update(edit func(*T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit(&v.value)
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}
