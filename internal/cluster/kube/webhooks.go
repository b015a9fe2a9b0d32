package kube

import (
	"context"
	"slices"
)

// webhookConfiguration is as much of a validating or a mutating one as FailClosedWebhooks needs.
type webhookConfiguration struct {
	Webhooks []struct {
		Name          string
		FailurePolicy string
		ClientConfig  struct{ Service *struct{ Name string } }
	}
}

// FailClosedWebhooks names the admission webhooks behind a Service that refuse a request if they cannot be reached.
func (c *Client) FailClosedWebhooks(ctx context.Context) ([]string, error) {
	var names []string
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		path := "/apis/admissionregistration.k8s.io/v1/" + resource
		err := list(ctx, c, call{path: path}, func(configuration *webhookConfiguration) {
			for _, webhook := range configuration.Webhooks {
				if webhook.FailurePolicy == "Fail" && webhook.ClientConfig.Service != nil {
					names = append(names, webhook.Name)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
