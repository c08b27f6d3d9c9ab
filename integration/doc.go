// Package integration tests Tarn against real S3, GCS and Azure servers. It is
// a module of its own, so that its servers and drivers stay out of the
// library's build.
//
// TARN_TEST_S3, TARN_TEST_GCS and TARN_TEST_AZURE must each hold the gocloud
// URL of a bucket to write in. From the repository's root:
//
//	eval "$(.ci/servers start)"
//	go -C integration test ./...
//	.ci/servers stop
package integration
