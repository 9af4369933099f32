package cherr

import clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"

// Encode returns an error as one node tells it to another, or nil for none.
func Encode(err error) *clusterv1.Exception {
	if err == nil {
		return nil
	}
	e := From(err)
	return &clusterv1.Exception{Code: int32(e.Code), HttpStatus: int32(e.Status), Text: []byte(e.Text)}
}

// Decode undoes Encode.
func Decode(e *clusterv1.Exception) error {
	if e == nil {
		return nil
	}
	return &Error{Code: Code(e.Code), Status: int(e.HttpStatus), Text: string(e.Text)}
}
