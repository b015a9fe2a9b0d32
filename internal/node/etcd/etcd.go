// Package etcd asks the cluster's etcd how it is, with etcd's own client.
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const callTimeout = 3 * time.Second

// Member is one voting member.
type Member struct {
	Name    string
	Problem string // empty if it answers and has a leader
}

// Health is etcd's state. Learners have no vote, and are left out.
type Health struct {
	Members []Member
	Alarms  []string
}

// ProblemOf is that of the member with a name. It is "" if there is no such member.
func (h Health) ProblemOf(name string) string {
	for _, member := range h.Members {
		if member.Name == name && name != "" {
			return member.Problem
		}
	}
	return ""
}

// Ask lists the members through any of the endpoints, and then asks each member itself.
func Ask(ctx context.Context, config *tls.Config, endpoints []string) (Health, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: config, Context: ctx, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()}, // an operator's shell may have HTTPS_PROXY
	})
	if err != nil {
		return Health{}, err
	}
	defer client.Close()

	// Both go through raft, so an answer also shows that there is a quorum.
	listCtx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	alarms, err := client.AlarmList(listCtx)
	if err != nil {
		return Health{}, fmt.Errorf("etcd does not answer: %w", err)
	}
	members, err := client.MemberList(listCtx)
	if err != nil {
		return Health{}, fmt.Errorf("etcd does not list its members: %w", err)
	}
	var health Health
	for _, alarm := range alarms.Alarms {
		health.Alarms = append(health.Alarms, alarm.Alarm.String())
	}
	for _, member := range members.Members {
		if !member.IsLearner {
			health.Members = append(health.Members, Member{member.Name, problemOf(ctx, client, member.ClientURLs)})
		}
	}
	return health, nil
}

func problemOf(ctx context.Context, client *clientv3.Client, urls []string) string {
	if len(urls) == 0 {
		return "has not started"
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch status, err := client.Status(ctx, urls[0]); {
	case err != nil:
		return "does not answer"
	case status.Leader == 0:
		return "has no leader"
	}
	return ""
}
