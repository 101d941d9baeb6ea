package secrets

import (
	"io/fs"
	"path"
)

// ScanTree scans every regular file in tree as if it were sent under the given
// name. It returns the findings and the number of files.
func ScanTree(name string, tree fs.FS) (found []Finding, files int, err error) {
	err = fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := tree.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		more, err := Scan(path.Join(name, file), f)
		found, files = append(found, more...), files+1
		return err
	})
	return found, files, err
}
