package simulation

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// process is one life of an actor, and the store as it sees it: each call waits
// for the scheduler. A request keeps its own data, so it can outlive its caller.
type process struct {
	actor *actor
	// end cancels all that the process is doing.
	end context.CancelFunc
	// buried says that a dead process has sent its last request.
	dead, buried bool
	// outage is how many more calls will fail, and hurt says that any has.
	outage int
	hurt   bool
}

var _ storage.Store = (*process)(nil)

func (p *process) kill() {
	p.dead = true
	p.end()
}

type jobKey struct{}

func (p *process) call(ctx context.Context, kind storagetest.Kind, name, detail string, effect func(context.Context, *storagetest.Memory) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	a := p.actor
	r := &request{
		caller: a.name, what: string(kind) + " " + name + detail, ctx: ctx, process: p, kind: kind, name: name,
		effect: func() error { return effect(context.Background(), a.objects) },
	}
	if r.job, _ = ctx.Value(jobKey{}).(*job); r.job == nil {
		r.caller += "+" // opening, or upkeep in the background
	}
	return a.await(r)
}

func (p *process) Remote() bool { return p.actor.weather.remote }
func (p *process) Close() error { return nil }

func (p *process) Get(ctx context.Context, name string) (data []byte, err error) {
	err = p.call(ctx, storagetest.Get, name, "", func(ctx context.Context, m *storagetest.Memory) (err error) {
		data, err = m.Get(ctx, name)
		return err
	})
	return data, err
}

func (p *process) put(ctx context.Context, kind storagetest.Kind, name string, data []byte) error {
	data = bytes.Clone(data)
	return p.call(ctx, kind, name, fmt.Sprintf(" %08x", crc32.ChecksumIEEE(data)), func(ctx context.Context, m *storagetest.Memory) error {
		if kind == storagetest.PutIfAbsent {
			return m.PutIfAbsent(ctx, name, data)
		}
		return m.Replace(ctx, name, data)
	})
}

func (p *process) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return p.put(ctx, storagetest.PutIfAbsent, name, data)
}

func (p *process) Replace(ctx context.Context, name string, data []byte) error {
	return p.put(ctx, storagetest.Replace, name, data)
}

func (p *process) Delete(ctx context.Context, name string) error {
	return p.call(ctx, storagetest.Delete, name, "", func(ctx context.Context, m *storagetest.Memory) error { return m.Delete(ctx, name) })
}

func (p *process) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		var objects []storage.Object
		err := p.call(ctx, storagetest.List, folder, "", func(ctx context.Context, m *storagetest.Memory) (err error) {
			objects, err = storagetest.ListAll(ctx, m, folder)
			return err
		})
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
		if err != nil {
			yield(storage.Object{}, err)
		}
	}
}

func (p *process) Open(ctx context.Context, name string, size int64) (storage.Reader, error) {
	r, err := p.actor.objects.Open(ctx, name, size)
	return &download{r, p, name}, err
}

type download struct {
	storage.Reader
	process *process
	name    string
}

func (d *download) Read(ctx context.Context, ranges ...storage.Range) error {
	return d.process.call(ctx, storagetest.Read, d.name, "", func(ctx context.Context, _ *storagetest.Memory) error { return d.Reader.Read(ctx, ranges...) })
}

func (p *process) Create(ctx context.Context, name string) (storage.Writer, error) {
	return &upload{ctx: ctx, process: p, name: name}, nil
}

type upload struct {
	bytes.Buffer
	ctx     context.Context
	process *process
	name    string
}

func (u *upload) Commit() error { return u.process.put(u.ctx, storagetest.Commit, u.name, u.Bytes()) }
func (u *upload) Abort()        {}
