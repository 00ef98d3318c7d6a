package policy

import "reflect"

// deepCopy copies a part of a profile, so that its owner may go on changing the original. It uses reflection so that
// a new key cannot be forgotten. A profile is made of structs, slices and plain values only.
func deepCopy[T any](original *T) *T {
	copied := *original
	detachSlices(reflect.ValueOf(&copied).Elem())
	return &copied
}

func detachSlices(value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			detachSlices(value.Field(i))
		}
	case reflect.Slice:
		value.Set(reflect.AppendSlice(reflect.Zero(value.Type()), value))
		for i := range value.Len() {
			detachSlices(value.Index(i))
		}
	default:
	}
}
