package step

import "reflect"

// weigh estimates the bytes of text and lists that an item holds, so that large
// items fill a chunk even if their reader neither uses Keep nor reports raw bytes.
func weigh(item reflect.Value) int {
	const depth = 6 // which also ends a cycle
	return weighTo(reflect.Indirect(item), depth)
}

// weighTo does not follow pointers, which tend to lead to what many items share.
func weighTo(v reflect.Value, depth int) (size int) {
	if depth == 0 {
		return 0
	}
	switch v.Kind() {
	case reflect.String:
		size = v.Len()
	case reflect.Interface:
		size = weighTo(v.Elem(), depth)
	case reflect.Struct:
		for i := range v.NumField() {
			size += weighTo(v.Field(i), depth-1)
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			size += weighTo(entry.Key(), depth-1) + weighTo(entry.Value(), depth-1)
		}
	case reflect.Slice:
		element := v.Type().Elem()
		size = v.Len() * int(element.Size())
		if element.Kind() > reflect.Complex128 { // not a plain number
			for i := range v.Len() {
				size += weighTo(v.Index(i), depth-1)
			}
		}
	}
	return size
}
