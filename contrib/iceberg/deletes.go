package iceberg

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/tarn-table/tarn/table"
)

// The field ids that Iceberg reserves for the columns of position deletes.
const (
	deletedPathID     = 2147483546
	deletedPositionID = 2147483545
)

// deletesLabel ends the name of a base's delete file. It says what the file
// holds, so a later publication sees from the name alone whether it still serves.
func deletesLabel(base table.ExportedFile, version int) string {
	sum := sha256.Sum256([]byte(base.Path + "\n" + base.DeletedBy))
	if version >= 3 {
		return fmt.Sprintf("%x.puffin", sum[:12])
	}
	return fmt.Sprintf("%x.parquet", sum[:12])
}

// deleteFile describes the deletes of one base. It writes them, unless the parent
// snapshot has them as old.
func (d *draft) deleteFile(ctx context.Context, base table.ExportedFile, old ice.DataFile) (*ice.DataFileBuilder, error) {
	target := d.view.root + "/" + base.Path
	var stored storedDeletes
	if old != nil {
		stored = storedDeletes{location: old.FilePath(), size: old.FileSizeBytes()}
		if old.ContentOffset() != nil && old.ContentSizeInBytes() != nil {
			stored.offset, stored.length = *old.ContentOffset(), *old.ContentSizeInBytes()
		}
	} else if err := d.writeDeletes(ctx, base, target, &stored); err != nil {
		return nil, err
	}
	format := ice.ParquetFile
	if d.version >= 3 {
		format = ice.PuffinFile
	}
	b, err := d.describe(base, ice.EntryContentPosDeletes, stored.location, format, base.Deleted, stored.size)
	if err != nil {
		return nil, err
	}
	if b.ReferencedDataFile(target); format == ice.PuffinFile {
		return b.ContentOffset(stored.offset).ContentSizeInBytes(stored.length), nil
	}
	// Equal bounds tell older engines, too, that the file concerns this base alone.
	only := map[int][]byte{deletedPathID: []byte(target)}
	return b.LowerBoundValues(only).UpperBoundValues(only), nil
}

type storedDeletes struct {
	location string
	// offset and length place a deletion vector within its file.
	size, offset, length int64
}

func (d *draft) writeDeletes(ctx context.Context, base table.ExportedFile, target string, stored *storedDeletes) error {
	positions, err := d.export.Deletions(ctx, base)
	if err != nil {
		return err
	}
	if int64(len(positions)) != base.Deleted {
		return &table.CorruptError{File: base.DeletedBy, Err: fmt.Errorf("it deletes %d rows, not %d", len(positions), base.Deleted)}
	}
	var out bytes.Buffer
	if d.version >= 3 {
		stored.offset, stored.length, err = writeDeletionVector(&out, target, positions)
	} else {
		err = writePositionDeletes(&out, target, positions)
	}
	if err != nil {
		return err
	}
	stored.size = int64(out.Len())
	stored.location, err = d.view.create(ctx, d.stamp.file(deletesLabel(base, d.version)), out.Bytes())
	return err
}

func writeDeletionVector(out *bytes.Buffer, target string, positions []uint32) (offset, length int64, err error) {
	bitmap := dv.NewRoaringPositionBitmap()
	for _, position := range positions {
		bitmap.Set(uint64(position))
	}
	vector, err := dv.SerializeDV(bitmap)
	if err != nil {
		return 0, 0, err
	}
	w, err := puffin.NewWriter(out)
	if err != nil {
		return 0, 0, err
	}
	blob, err := w.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{},
		Properties: map[string]string{"referenced-data-file": target, "cardinality": strconv.Itoa(len(positions))},
	}, vector)
	return blob.Offset, blob.Length, errors.Join(err, w.Finish())
}

func writePositionDeletes(out *bytes.Buffer, target string, positions []uint32) error {
	required := parquet.Repetitions.Required
	path, err := schema.NewPrimitiveNodeLogical("file_path", required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, deletedPathID)
	if err != nil {
		return err
	}
	root, err := schema.NewGroupNode("table", required, schema.FieldList{path, schema.NewInt64Node("pos", required, deletedPositionID)}, -1)
	if err != nil {
		return err
	}
	w := file.NewParquetWriter(out, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithStatsFor("file_path", false),
		parquet.WithDictionaryFor("pos", false),
		parquet.WithEncodingFor("pos", parquet.Encodings.DeltaBinaryPacked),
	)))
	group, err := w.AppendBufferedRowGroupChecked()
	if err != nil {
		return err
	}
	paths, pathErr := group.Column(0)
	places, placeErr := group.Column(1)
	if err := errors.Join(pathErr, placeErr); err != nil {
		return err
	}
	const batch = 4096
	same, wide := slices.Repeat([]parquet.ByteArray{[]byte(target)}, min(batch, len(positions))), make([]int64, batch)
	for chunk := range slices.Chunk(positions, batch) {
		for i, position := range chunk {
			wide[i] = int64(position)
		}
		_, pathErr = paths.(*file.ByteArrayColumnChunkWriter).WriteBatch(same[:len(chunk)], nil, nil)
		_, placeErr = places.(*file.Int64ColumnChunkWriter).WriteBatch(wide[:len(chunk)], nil, nil)
		if err := errors.Join(pathErr, placeErr); err != nil {
			return err
		}
	}
	return errors.Join(group.Close(), w.Close())
}
