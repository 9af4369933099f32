package metrics

import "github.com/prometheus/client_golang/prometheus"

// Prefix starts the name of each of Tidehouse's own metrics.
const Prefix = "tidehouse_"

// Reading is a prometheus.Collector for figures that are kept elsewhere. It is called at each scrape.
type Reading func(Sink)

// Describe names nothing, since what there is may change from one scrape to the next.
func (Reading) Describe(chan<- *prometheus.Desc) {}

// Collect is for Prometheus.
func (r Reading) Collect(ch chan<- prometheus.Metric) { r(ch) }

// Sink takes a scrape's figures. Names get the Prefix, and labels are given as a name and a value in turn.
type Sink chan<- prometheus.Metric

// Counter adds a figure that only grows.
func (s Sink) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, value, labels)
}

// Gauge adds one that may also fall.
func (s Sink) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s Sink) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	desc := prometheus.NewDesc(Prefix+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}
