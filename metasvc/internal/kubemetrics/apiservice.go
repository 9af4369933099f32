package kubemetrics

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

const (
	apiServiceName = apiVersion + "." + apiGroup
	apiServicePath = "/apis/apiregistration.k8s.io/v1/apiservices/" + apiServiceName
	rbacVersion    = "rbac.authorization.k8s.io/v1"

	// The manifests give metad this Service, and name the APIService's owner in this annotation of its Secret.
	serviceName, servicePort = "metad", 8443
	ownerAnnotation          = "tidehouse/owner"
)

// apiService says where a Kubernetes cluster's external metrics come from. There is one for all namespaces, so no manifest
// may hold it: applying that would replace another's, and deleting it would remove another's.
type apiService struct {
	Metadata struct {
		ResourceVersion string
		OwnerReferences []kubeapi.Object
	}
	Spec struct {
		Service  struct{ Namespace, Name string }
		CABundle []byte
	}
}

func (a apiService) leadsTo(namespace string) bool {
	return a.Spec.Service.Namespace == namespace && a.Spec.Service.Name == serviceName
}

// patch returns what the metads of a namespace must change, or nil. From an APIService that something else has taken over,
// they remove only their owner, with which it would be deleted.
func (a apiService) patch(namespace string, bundle []byte, owner kubeapi.Object) kubeapi.Object {
	ours, owners := a.leadsTo(namespace), a.Metadata.OwnerReferences
	isOwner := func(o kubeapi.Object) bool { return o["uid"] == owner["uid"] }
	owned := slices.ContainsFunc(owners, isOwner)
	metadata := kubeapi.Object{"resourceVersion": a.Metadata.ResourceVersion}
	switch {
	case !ours && owned:
		metadata["ownerReferences"] = slices.DeleteFunc(slices.Clone(owners), isOwner)
		return kubeapi.Object{"metadata": metadata}
	case ours && !owned && owner != nil:
		metadata["ownerReferences"] = append(slices.Clone(owners), owner)
	case !ours || bytes.Equal(a.Spec.CABundle, bundle):
		return nil
	}
	return kubeapi.Object{"metadata": metadata, "spec": kubeapi.Object{"caBundle": bundle}}
}

// register makes the aggregator call and trust this metad, unless it has another source of external metrics. Each write names
// the version that it read, so metads that race agree on the next pass.
func (s *Server) register(ctx context.Context) error {
	authority, err := s.sharedAuthority(ctx)
	if err != nil {
		return err
	}
	if err := s.certify(authority, serviceName+"."+s.API.Namespace+".svc"); err != nil {
		return err
	}
	owner, err := s.owner(ctx)
	if err != nil {
		return err
	}
	var found apiService
	switch err := s.API.Get(ctx, apiServicePath, &found); {
	case kubeapi.Code(err) == http.StatusNotFound && owner != nil:
		return unlessRaced(s.create(ctx, certificatePEM(authority), owner))
	case err != nil:
		return err
	}
	if patch := found.patch(s.API.Namespace, certificatePEM(authority), owner); patch != nil {
		if err := unlessRaced(s.API.Patch(ctx, apiServicePath, patch)); err != nil {
			return err
		}
	}
	if other := found.Spec.Service; !found.leadsTo(s.API.Namespace) {
		return fmt.Errorf("a Kubernetes cluster has one source of external metrics, and here it is %s/%s, which is left as it is; "+
			"Tidehouse's autoscalers get no metrics until that serves them: see \"With another source of metrics\" in docs/kubernetes.md",
			other.Namespace, other.Name)
	}
	return nil
}

// create applies, since Kubernetes can limit the right to do that to one name. If something else has made the APIService
// meanwhile, even another Tidehouse, the fields are another manager's and this fails with a conflict.
func (s *Server) create(ctx context.Context, bundle []byte, owner kubeapi.Object) error {
	return s.API.Apply(ctx, apiServicePath, "tidehouse-"+s.API.Namespace, kubeapi.Object{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": kubeapi.Object{"name": apiServiceName, "ownerReferences": []kubeapi.Object{owner}},
		"spec": kubeapi.Object{
			"group": apiGroup, "version": apiVersion, "groupPriorityMinimum": 100, "versionPriority": 100, "caBundle": bundle,
			"service": kubeapi.Object{"namespace": s.API.Namespace, "name": serviceName, "port": servicePort},
		},
	})
}

// owner returns a reference to the ClusterRole that the Secret names, or nil if it names none.
func (s *Server) owner(ctx context.Context) (kubeapi.Object, error) {
	var secret, role struct {
		Metadata struct {
			UID         string
			Annotations map[string]string
		}
	}
	if err := s.API.Get(ctx, s.API.Path("v1", "secrets", s.Secret), &secret); err != nil {
		return nil, err
	}
	name := secret.Metadata.Annotations[ownerAnnotation]
	if name == "" {
		return nil, nil
	}
	if err := s.API.Get(ctx, "/apis/"+rbacVersion+"/clusterroles/"+url.PathEscape(name), &role); err != nil {
		return nil, err
	}
	return kubeapi.Object{"apiVersion": rbacVersion, "kind": "ClusterRole", "name": name, "uid": role.Metadata.UID}, nil
}
