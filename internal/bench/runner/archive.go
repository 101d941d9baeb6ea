package runner

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
)

// Pack streams a folder as a tar archive, until the reader is closed.
func Pack(dir string) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		archive := tar.NewWriter(w)
		err := archive.AddFS(os.DirFS(dir))
		if err == nil {
			err = archive.Close()
		}
		w.CloseWithError(err)
	}()
	return r
}

// Extract returns a command that unpacks an archive, from a file or from "-",
// into a new folder. Files get the runner's present time, or else a build tool
// could take what an earlier trial left in the cache for up to date.
func Extract(archive, dir string) Command {
	return Script(`mkdir -p "${2%/*}" && mkdir -m 700 "$2" && tar -x -m -o -f "$1" -C "$2"`, archive, dir)
}

// FetchArchive implements Fetch with the runner's own tar.
func FetchArchive(ctx context.Context, r Runner, remote, dir string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	from, to := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- r.Exec(ctx, Command{Args: []string{"tar", "-c", "-f", "-", "-C", remote, "."}, Stdout: to})
		to.Close()
	}()
	err := unpack(from, dir)
	if err == nil {
		io.CopyN(io.Discard, from, 1<<20) // tar's padding
	} else if !errors.Is(err, io.ErrUnexpectedEOF) {
		cancel()
		from.Close()
		<-ended
		return err
	}
	from.Close()
	if cause := <-ended; cause != nil {
		return cause
	}
	return err
}

// unpack writes an untrusted archive's regular files, and nothing else, into dir.
func unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive, room := tar.NewReader(r), int64(MaxEvidence)
	for range MaxFiles {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if header.Size > room {
			return fmt.Errorf("the evidence is larger than %s", MaxEvidence)
		}
		room -= max(header.Size, 0)
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
			return err
		}
		f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, archive)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return fmt.Errorf("the evidence has more than %d files", MaxFiles)
}
