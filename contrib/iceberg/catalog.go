package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// registeredFile marks a view that a catalog has held. It keeps a second catalog
// from starting a view of that name, since each would expire the other's files.
const registeredFile = "registered"

// catalogRegistry commits through a catalog, which writes the metadata files.
type catalogRegistry struct {
	view       *view
	catalog    catalog.Catalog
	identifier icetable.Identifier
}

func (r catalogRegistry) load(ctx context.Context) (*head, error) {
	// The mark follows the registration, so it is read first.
	owner, err := r.view.files.Get(ctx, registeredFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	h, err := r.lookUp(ctx)
	if err == nil && owner != nil && (h == nil || h.TableUUID().String() != string(owner)) {
		return nil, fmt.Errorf("%w: %s was registered in another catalog, or dropped from this one; choose another name, or unpublish it and publish again",
			ErrMisplaced, strings.Join(r.identifier, "."))
	}
	return h, err
}

func (r catalogRegistry) lookUp(ctx context.Context) (*head, error) {
	t, err := r.catalog.LoadTable(ctx, r.identifier)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("load %s from the catalog: %w", strings.Join(r.identifier, "."), err)
	}
	return &head{Metadata: t.Metadata(), file: t.MetadataLocation()}, nil
}

func (r catalogRegistry) commit(ctx context.Context, base *head, updates []icetable.Update) error {
	if base.file == "" {
		return r.create(ctx, base, updates)
	}
	_, _, err := r.catalog.CommitTable(ctx, r.identifier, []icetable.Requirement{
		icetable.AssertTableUUID(base.TableUUID()),
		icetable.AssertRefSnapshotID(icetable.MainBranch, &base.CurrentSnapshot().SnapshotID),
		icetable.AssertCurrentSchemaID(base.CurrentSchema().ID),
		icetable.AssertDefaultSpecID(base.DefaultPartitionSpec()),
	}, updates)
	return err
}

// create avoids CreateTable, which would give the columns new field ids.
func (r catalogRegistry) create(ctx context.Context, blank *head, updates []icetable.Update) error {
	if err := r.createNamespace(ctx); err != nil {
		return err
	}
	registrar, ok := r.catalog.(interface {
		RegisterTable(context.Context, icetable.Identifier, string) (*icetable.Table, error)
	})
	if !ok {
		updates = append([]icetable.Update{icetable.NewSetLocationUpdate(blank.Location())}, updates...)
		_, _, err := r.catalog.CommitTable(ctx, r.identifier, []icetable.Requirement{icetable.AssertCreate()}, updates)
		return err
	}
	first, err := blank.apply(updates)
	if err != nil {
		return err
	}
	data, err := json.Marshal(first)
	if err != nil {
		return err
	}
	location, err := r.view.create(ctx, fmt.Sprintf("%s/00000-%s.metadata.json", metadataFolder, uuid.New()), data)
	if err == nil {
		_, err = registrar.RegisterTable(ctx, r.identifier, location)
	}
	return err
}

func (r catalogRegistry) createNamespace(ctx context.Context) error {
	namespace := catalog.NamespaceFromIdent(r.identifier)
	if exists, err := r.catalog.CheckNamespaceExists(ctx, namespace); exists || err != nil {
		return err
	}
	err := r.catalog.CreateNamespace(ctx, namespace, nil)
	if err != nil {
		// Catalogs differ in how they say that another publisher was faster.
		if exists, _ := r.catalog.CheckNamespaceExists(ctx, namespace); exists {
			return nil
		}
	}
	return err
}

func (r catalogRegistry) settle(ctx context.Context, h *head) error {
	_, err := r.view.files.Get(ctx, registeredFile)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = r.view.create(ctx, registeredFile, []byte(h.TableUUID().String()))
	}
	return err
}

// drop leaves alone a table of the same name that is not this view.
func (r catalogRegistry) drop(ctx context.Context) error {
	h, err := r.lookUp(ctx)
	if h == nil {
		return err
	}
	if owner, _ := r.view.files.Get(ctx, registeredFile); h.Location() != r.view.location() && h.TableUUID().String() != string(owner) {
		return nil
	}
	return r.catalog.DropTable(ctx, r.identifier)
}
