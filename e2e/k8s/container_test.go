package k8s

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var (
	variable = regexp.MustCompile(`\$\(\w+\)`)
	hostPort = regexp.MustCompile(`[a-z0-9.-]*:\d+`)
	absolute = regexp.MustCompile(`^(--[\w-]+=)?(/.*)$`)
)

// command returns the container's variables, and its arguments after the program's name.
func (r *runner) command(ctx context.Context) (env, args []string, err error) {
	c := r.container()
	vars, err := r.variables(ctx)
	if err != nil {
		return nil, nil, err
	}
	localize := func(text string) string {
		text, textErr := r.localize(text)
		err = errors.Join(err, textErr)
		return text
	}
	for name, value := range vars {
		env = append(env, name+"="+localize(value))
	}
	for _, arg := range slices.Concat(c.Command, c.Args) {
		args = append(args, localize(expand(arg, vars)))
	}
	if len(c.Command) == 0 || args[0] != "tidehouse" {
		return nil, nil, fmt.Errorf("the image has no program for the command %q", c.Command)
	}
	return env, args[1:], err
}

func expand(text string, vars map[string]string) string {
	return variable.ReplaceAllStringFunc(text, func(ref string) string {
		if value, ok := vars[ref[2:len(ref)-1]]; ok {
			return value
		}
		return ref
	})
}

func (r *runner) variables(ctx context.Context) (map[string]string, error) {
	host, port, _ := net.SplitHostPort(r.addr)
	vars := map[string]string{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
	for _, from := range r.container().EnvFrom {
		kind, ref := "configmaps", from.ConfigMapRef
		if ref == nil {
			kind, ref = "secrets", from.SecretRef
		}
		data, err := r.data(ctx, kind, *ref)
		if err != nil {
			return nil, err
		}
		maps.Copy(vars, data)
	}
	for _, v := range r.container().Env {
		if vars[v.Name] = expand(v.Value, vars); v.ValueFrom != nil {
			if vars[v.Name] = r.field(v.ValueFrom.FieldRef.FieldPath); vars[v.Name] == "" {
				return nil, fmt.Errorf("the stand-in has no value for %s", v.Name)
			}
		}
	}
	return vars, nil
}

func (r *runner) field(path string) string {
	fields := map[string]string{"metadata.name": r.pod.Metadata.Name, "metadata.namespace": r.pod.Metadata.Namespace, "status.podIP": r.ip}
	for key, value := range r.pod.Metadata.Labels {
		fields["metadata.labels['"+key+"']"] = value
	}
	return fields[path]
}

// localize refuses a path outside the mounts and a host that is not on loopback, so a Pod gets at nothing else.
func (r *runner) localize(text string) (_ string, err error) {
	if path := absolute.FindStringSubmatch(text); path != nil {
		for _, m := range r.container().VolumeMounts {
			if rest, ok := strings.CutPrefix(path[2]+"/", m.MountPath+"/"); ok {
				return path[1] + filepath.Join(r.folder(m.Name), rest), nil
			}
		}
		return "", fmt.Errorf("%s is in none of its volumes", path[2])
	}
	text = hostPort.ReplaceAllStringFunc(text, func(addr string) string {
		host, port, _ := strings.Cut(addr, ":")
		switch s, named := r.services.Get()[host]; {
		case named:
			host = s.Spec.ClusterIP
		case host == "0.0.0.0":
			host = r.ip
		case !net.ParseIP(host).IsLoopback():
			err = fmt.Errorf("%s is no Service", addr)
		}
		return host + ":" + port
	})
	return text, err
}

// folder is where a volume is. A claim's outlives the Pod.
func (r *runner) folder(name string) string {
	for _, v := range r.pod.Spec.Volumes {
		if v.Name == name && v.PersistentVolumeClaim != nil {
			return r.file("claims/" + v.PersistentVolumeClaim.ClaimName)
		}
	}
	return r.file(filepath.Join("pods", r.pod.Metadata.Name, name))
}

func (r *runner) mount(ctx context.Context) error {
	for _, v := range r.pod.Spec.Volumes {
		err := os.MkdirAll(r.folder(v.Name), 0o700)
		switch {
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				err = errors.Join(err, r.project(ctx, v.Name, source))
			}
		case v.EmptyDir == nil && v.PersistentVolumeClaim == nil && v.Secret == nil:
			err = fmt.Errorf("the stand-in cannot mount %s", v.Name)
		}
		if err != nil {
			return err
		}
	}
	return r.writeSecrets(ctx)
}

// project fills the volume that Kubernetes adds for the service account.
func (r *runner) project(ctx context.Context, volume string, source projection) (err error) {
	files := map[string]string{}
	switch {
	case source.ConfigMap != nil:
		files, err = r.data(ctx, "configmaps", *source.ConfigMap)
	case source.ServiceAccountToken != nil:
		var reply struct{ Status struct{ Token string } }
		err = r.api.Do(ctx, http.MethodPost, r.api.Path("v1", "serviceaccounts", r.pod.Spec.ServiceAccountName, "token"), kubeapi.Object{
			"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
			"spec": kubeapi.Object{"boundObjectRef": kubeapi.Object{"apiVersion": "v1", "kind": "Pod", "name": r.pod.Metadata.Name}},
		}, &reply)
		files[source.ServiceAccountToken.Path] = reply.Status.Token
	}
	for _, item := range source.DownwardAPI.Items {
		files[item.Path] = r.field(item.FieldRef.FieldPath)
	}
	return errors.Join(err, r.writeFiles(volume, files))
}

func (r *runner) writeSecrets(ctx context.Context) error {
	for _, v := range r.pod.Spec.Volumes {
		if v.Secret != nil {
			files, err := r.data(ctx, "secrets", reference{v.Secret.SecretName, v.Secret.Optional, v.Secret.Items})
			if err = errors.Join(err, r.writeFiles(v.Name, files)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) writeFiles(volume string, files map[string]string) (err error) {
	for name, text := range files {
		path := filepath.Join(r.folder(volume), name)
		err = errors.Join(err, os.WriteFile(path+".new", []byte(text), 0o400), os.Rename(path+".new", path))
	}
	return err
}

// data reads a ConfigMap or a Secret. Like a kubelet, it waits for one that is not there yet.
func (r *runner) data(ctx context.Context, kind string, ref reference) (map[string]string, error) {
	var plain struct{ Data map[string]string }
	var encoded struct{ Data map[string][]byte }
	var into any = &plain
	if kind == "secrets" {
		into = &encoded
	}
	if err := testcluster.Await(ctx, func(ctx context.Context) error {
		if err := r.api.Get(ctx, r.api.Path("v1", kind, ref.Name), into); !ref.Optional || kubeapi.Code(err) != http.StatusNotFound {
			return err
		}
		return nil
	}); err != nil {
		return nil, err
	}
	all, chosen := map[string]string{}, map[string]string{}
	maps.Copy(all, plain.Data)
	for key, value := range encoded.Data {
		all[key] = string(value)
	}
	if len(ref.Items) == 0 {
		return all, nil
	}
	for _, item := range ref.Items {
		chosen[item.Path] = all[item.Key]
	}
	return chosen, nil
}
