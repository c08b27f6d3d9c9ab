// Package iceberg publishes a Tarn table as an Apache Iceberg table, over the
// same Parquet files, so that any engine can query it.
//
//	p, err := iceberg.Open(ctx, "s3://lake/waybills", nil)
//	defer p.Close(ctx)
//	published, err := p.Publish(ctx)
//	fmt.Println(published.Metadata)
//
// Each publication folds one Tarn snapshot and describes it as one Iceberg
// snapshot: bases and folds are its data files, and the rows that a fold
// supersedes are position deletes or deletion vectors. A Tarn pin keeps those
// files until the Iceberg snapshot expires.
//
// The Iceberg table, called the view here, is read-only. Write through Tarn.
package iceberg
