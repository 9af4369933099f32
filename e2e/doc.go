// Package e2e tests Tidehouse's promises on real processes, mostly against one stock ClickHouse server.
//
// The environment chooses what runs:
//
//	TIDEHOUSE_BINARY  a tidehouse to test instead of building one
//	TIDEHOUSE_DATA    the folder of the public data files, by default ../shared/data beside the checkout
//	TIDEHOUSE_DIST    a folder that `make dist` has filled, to test its archives
//	TIDEHOUSE_LONG=1  also run the tests named TestLong…, which take minutes and gigabytes
//	TIDEHOUSE_RELEASE the last release's tidehouse, to upgrade from instead of building it
//	TIDEHOUSE_SEED    the seed that an earlier run printed
//	CI=true           fail where minio or a driver is missing, instead of skipping
package e2e
