package kube

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

// unknownFields is a JSON object of the fields that a later release wrote and this one has no name for, or "".
// Releases mix during an upgrade, so whoever updates the Lease must write them back.
type unknownFields string

// decodeKeeping decodes an object into known, and returns the fields that encoding it again would lose.
func decodeKeeping[T any](data []byte, known *T) (unknownFields, error) {
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, known), json.Unmarshal(data, &fields)); err != nil {
		return "", err
	}
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(fields, name)
	}
	if len(fields) == 0 {
		return "", nil
	}
	rest, err := json.Marshal(fields)
	return unknownFields(rest), err
}

func encodeWith[T any](known T, unknown unknownFields) ([]byte, error) {
	data, err := json.Marshal(known)
	if err != nil || unknown == "" {
		return data, err
	}
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal([]byte(unknown), &fields), json.Unmarshal(data, &fields)); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// These have the same fields and no methods, so that encoding one does not call itself.
type (
	plainRollout Rollout
	plainHalt    Halt
	plainGrant   Grant
)

// MarshalJSON implements json.Marshaler.
func (r Rollout) MarshalJSON() ([]byte, error) { return encodeWith(plainRollout(r), r.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rollout) UnmarshalJSON(data []byte) (err error) {
	r.unknown, err = decodeKeeping(data, (*plainRollout)(r))
	return err
}

// MarshalJSON implements json.Marshaler.
func (h Halt) MarshalJSON() ([]byte, error) { return encodeWith(plainHalt(h), h.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (h *Halt) UnmarshalJSON(data []byte) (err error) {
	h.unknown, err = decodeKeeping(data, (*plainHalt)(h))
	return err
}

// MarshalJSON implements json.Marshaler.
func (g Grant) MarshalJSON() ([]byte, error) { return encodeWith(plainGrant(g), g.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (g *Grant) UnmarshalJSON(data []byte) (err error) {
	g.unknown, err = decodeKeeping(data, (*plainGrant)(g))
	return err
}
