package yamldoc

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// SchemaOf is the shape that a Kubernetes component accepts when it decodes a file into a T.
// Unlike the component's own errors, its findings have a line, and quote no value.
func SchemaOf[T any]() Schema { return schemaOfType(reflect.TypeFor[T]()) }

func schemaOfType(t reflect.Type) Schema {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return decodedAs(t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOfType(t.Elem())
	case reflect.Struct:
		return Object(fieldsOfStruct(t))
	case reflect.Map:
		return MapOf(schemaOfType(t.Elem()))
	case reflect.Slice:
		return ListOf(schemaOfType(t.Elem()))
	case reflect.String:
		return Text
	case reflect.Bool:
		return Boolean
	case reflect.Float32, reflect.Float64:
		return decodedAs(t)
	}
	return Integer
}

func fieldsOfStruct(t reflect.Type) Fields {
	fields := Fields{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			maps.Copy(fields, fieldsOfStruct(field.Type))
		case name != "" && name != "-":
			fields[name] = schemaOfType(field.Type)
		}
	}
	return fields
}

// decodedAs is the schema of a type that only its own decoder can judge.
func decodedAs(t reflect.Type) Schema {
	form := "a number"
	switch {
	case t.Name() == "RawExtension":
		return Anything
	case strings.HasSuffix(t.Name(), "Duration"):
		form = "a duration, such as 30s or 5m"
	case strings.HasPrefix(t.Name(), "Quantity"):
		form = "a quantity, such as 500m or 1Gi"
	case t.Name() == "Time":
		form = "a time, such as 2026-01-31T00:00:00Z"
	}
	decodes := func(n Node) bool {
		data, err := json.Marshal(n.Value())
		return err == nil && json.Unmarshal(data, reflect.New(t).Interface()) == nil
	}
	return Schema{kind: Scalar, scalar: form, decodes: decodes}
}
