package storage

import (
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"gocloud.dev/gcerrors"
)

// reply is what a failed request to a bucket came to.
//
// gocloud's portable codes are too coarse to build a commit protocol on. Its
// NotFound also stands for a missing bucket, a redirect or an archived object
// on S3, a refusal on GCS, and an unknown host on Azure, and taking any of them
// for the end of the timeline would show an old snapshot as the newest. So the
// SDK's own error is read too, by its shape, since importing the SDKs would put
// all three into every program.
type reply struct {
	portable gcerrors.ErrorCode
	status   int    // of HTTP, or 0
	code     string // the service's name for the error, or empty
	network  bool
	closed   bool // the bucket was closed, and nothing was sent
	// vague is GCS's answer for a missing object, and for a missing bucket too.
	vague bool
}

func replyOf(err error) reply {
	r := reply{portable: gcerrors.Code(err), network: errors.As(err, new(*url.Error))}
	r.inspect(err)
	return r
}

func (r *reply) inspect(err error) {
	if err == nil {
		return
	}
	text := err.Error()
	r.closed = r.closed || strings.HasPrefix(text, "blob: Bucket has been closed")
	r.vague = r.vague || text == "storage: object doesn't exist"
	r.network = r.network || strings.HasSuffix(text, "no such host")
	if aws, ok := err.(interface{ HTTPStatusCode() int }); ok {
		r.status = aws.HTTPStatusCode()
	}
	if aws, ok := err.(interface{ ErrorCode() string }); ok {
		r.code = aws.ErrorCode()
	}
	r.inspectFields(reflect.Indirect(reflect.ValueOf(err)))
	if wrapper, ok := err.(interface{ Unwrap() error }); ok {
		r.inspect(wrapper.Unwrap())
	} else if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			r.inspect(cause)
		}
	}
}

// inspectFields reads Azure's ResponseError and Google's googleapi.Error.
func (r *reply) inspectFields(err reflect.Value) {
	if err.Kind() != reflect.Struct {
		return
	}
	for field, value := range err.Fields() {
		switch {
		case (field.Name == "StatusCode" || field.Name == "Code") && value.Kind() == reflect.Int && value.Int() >= 100:
			r.status = int(value.Int())
		case field.Name == "ErrorCode" && value.Kind() == reflect.String:
			r.code = value.String()
		}
	}
}

// absent reports whether the store said that it has no such object.
func (r reply) absent() bool {
	return r.portable == gcerrors.NotFound && !r.network && (r.status == 0 || r.status == http.StatusNotFound) &&
		(r.code == "" || r.code == "NoSuchKey" || r.code == "BlobNotFound")
}

// taken reports whether a conditional put found its name in use.
func (r reply) taken() bool {
	return r.portable == gcerrors.FailedPrecondition && !r.closed
}

// transient reports whether the same request may yet succeed.
func (r reply) transient() bool {
	switch {
	case r.portable == gcerrors.FailedPrecondition:
		return false
	case r.status >= 300:
		// S3 answers 409 while another conditional put of the name is under way.
		return r.status == http.StatusConflict || r.status == http.StatusRequestTimeout || r.code == "RequestTimeout" ||
			r.status == http.StatusTooManyRequests || r.status >= 500 && r.status != http.StatusNotImplemented
	}
	return r.network || r.portable == gcerrors.Unknown || r.portable == gcerrors.Internal || r.portable == gcerrors.ResourceExhausted
}
