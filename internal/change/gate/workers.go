package gate

// granted is the lock gate of a worker.
func granted(s Situation) Verdict {
	switch answer := s.Cluster.Self.Answer; {
	case answer == nil || answer.Turn != s.Turn:
		return closed("no server's steward has given this worker its turn yet")
	case answer.Wait != "":
		return closed("%s", answer.Wait)
	case s.Now.After(answer.Until):
		return closed("this worker's turn ran out before it began; if that goes on, compare its clock with the servers'")
	}
	return Verdict{}
}

// workersBusy keeps a server from restarting under workers that do, though only until their time is up.
func workersBusy(s Situation) Verdict {
	for _, grant := range s.Cluster.Lock.Workers {
		if s.Now.Before(grant.Until) {
			return closed("it is the turn of worker %s", grant.Node).atMostUntil(grant.Until)
		}
	}
	return Verdict{}
}
