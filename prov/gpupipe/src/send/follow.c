/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "send/follow.h"
#include "request/devices.h"

/* An inject reports no buffer, so its result holds the view meanwhile. */
void gpupipe_send_unfollow(struct gpupipe_request *request)
{
	if (request->result.buf)
		gpupipe_view_resume(request->result.buf);
	request->result.buf = NULL;
}

static void finish_deferred(struct gpupipe_request *request)
{
	gpupipe_send_unfollow(request);
	gpupipe_request_report(request);
}

int gpupipe_send_follow(struct gpupipe_request *request)
{
	struct gpupipe_buffer *buffer = &request->buffer;
	struct gpupipe_view *view = buffer->mapped;
	bool inject = request->flags & FI_INJECT;
	int ret;

	if (inject && !(view->flags & GPUPIPE_VIEW_DEFERS_INJECT)) {
		buffer->follows = false;
		return gpupipe_buffer_may_proceed(buffer,
						  request->domain->copier);
	}
	ret = gpupipe_devices_sync(request->domain, buffer);
	if (ret || !buffer->held || !inject)
		return ret;
	buffer->held = gpupipe_buffer_fenced(buffer, request->domain->copier);
	if (!buffer->held)
		return 0;
	gpupipe_view_defer(view);
	request->result.buf = view;
	request->flags &= ~FI_INJECT;
	request->finish = finish_deferred;
	return 0;
}

bool gpupipe_send_gathers(const struct gpupipe_request *request, bool *last)
{
	struct gpupipe_domain *domain = request->domain;
	struct gpupipe_lazy_run *run = &domain->lazy_run;

	if (!domain->settings.batch_sends || request->done ||
	    !gpupipe_posts_are_lazy())
		return false;
	if (run->poll != domain->application_poll)
		*run = (struct gpupipe_lazy_run){
			.poll = domain->application_poll,
			.expected = run->count};
	if (++run->count == 1 || run->count > run->expected)
		return false;
	*last = run->count == run->expected;
	gpupipe_conn_ready(&request->peer->conn);
	return true;
}

bool gpupipe_send_is_held(const struct gpupipe_request *request)
{
	if (!gpupipe_buffer_fenced(&request->buffer, request->domain->copier))
		return false;
	gpupipe_conn_ready(&request->peer->conn);
	return true;
}

bool gpupipe_inject_is_behind(const struct gpupipe_request *request)
{
	const struct gpupipe_list *backlog = &request->peer->ops.backlog;

	return request->verb <= GPUPIPE_VERB_TAGGED &&
	       !gpupipe_list_empty(backlog) &&
	       gpupipe_list_first(backlog, struct gpupipe_request, link)
		       ->buffer.held;
}

int gpupipe_inject_keep(struct gpupipe_request *request, void *room)
{
	struct gpupipe_span span = {.base = room, .len = request->buffer.len};
	struct gpupipe_copier *copier = request->domain->copier;
	struct gpupipe_gpu *gpu;
	int ret = gpupipe_devices_prepare(request, &request->buffer, &gpu);

	if (ret)
		return ret;
	gpupipe_buffer_copy(&request->buffer, 0, &span, true, copier,
			    &request->copy);
	gpupipe_copier_wait(copier, &request->copy);
	gpupipe_buffer_init(&request->buffer);
	gpupipe_buffer_add_host(&request->buffer, room, span.len);
	request->flags &= ~FI_INJECT;
	return request->copy.err;
}
