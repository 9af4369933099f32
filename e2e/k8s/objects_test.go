package k8s

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

// These are the fields that the stand-in acts on.

type pod struct {
	Metadata struct {
		kubeapi.Metadata
		DeletionTimestamp string
	}
	Spec struct {
		ServiceAccountName            string
		TerminationGracePeriodSeconds int
		Containers, InitContainers    []container
		Volumes                       []volume
	}
	Status struct {
		PodIP      string
		Conditions []struct{ Type, Status string }
	}
}

// serving reports whether Services should send the Pod connections.
func (p pod) serving() bool {
	for _, c := range p.Status.Conditions {
		if c.Type == "Ready" {
			return c.Status == "True" && p.Metadata.DeletionTimestamp == ""
		}
	}
	return false
}

func (p pod) matches(selector map[string]string) bool {
	for key, value := range selector {
		if p.Metadata.Labels[key] != value {
			return false
		}
	}
	return len(selector) > 0
}

type container struct {
	Command, Args []string
	EnvFrom       []struct{ ConfigMapRef, SecretRef *reference }
	Env           []struct {
		Name, Value string
		ValueFrom   *struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                  []struct{ Name, MountPath string }
	ReadinessProbe, LivenessProbe *probe
	Lifecycle                     struct {
		PreStop struct{ Sleep struct{ Seconds int } }
	}
}

// port takes a number or a name.
func (c container) port(ref json.RawMessage) string {
	for _, p := range c.Ports {
		if p.Name == strings.Trim(string(ref), `"`) {
			return strconv.Itoa(p.ContainerPort)
		}
	}
	return string(ref)
}

type reference struct {
	Name     string
	Optional bool
	Items    []struct{ Key, Path string }
}

type probe struct {
	HTTPGet, TCPSocket *struct {
		Port         json.RawMessage
		Path, Scheme string
	}
	InitialDelaySeconds, PeriodSeconds, TimeoutSeconds, FailureThreshold int
}

type volume struct {
	Name                  string
	EmptyDir              *struct{}
	PersistentVolumeClaim *struct{ ClaimName string }
	Secret                *struct {
		reference
		SecretName string
	}
	Projected *struct{ Sources []projection }
}

type projection struct {
	ServiceAccountToken *struct{ Path string }
	ConfigMap           *reference
	DownwardAPI         struct {
		Items []struct {
			Path     string
			FieldRef struct{ FieldPath string }
		}
	}
}

type service struct {
	Metadata kubeapi.Metadata
	Spec     struct {
		ClusterIP string
		Selector  map[string]string
		Ports     []struct {
			Name       string
			Port       int
			TargetPort json.RawMessage
		}
	}
}
