/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "rail/tcp/connection.h"
#include "util/cache.h"

#define HEADER_BYTES (2 * sizeof(uint64_t))
/* A cut cable sends no reset, so silence must end a connection too. */
#define KEEPALIVE_SECONDS 4
#define SILENCE_MS 8000

static socklen_t length_of(const struct sockaddr_in6 *address)
{
	return address->sin6_family == AF_INET ? sizeof(struct sockaddr_in)
					       : sizeof(*address);
}

static void set(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

static int tune(int fd)
{
	if (fd < 0)
		return -errno;
	set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_MS);
	return fd;
}

static int open_socket(const struct sockaddr_in6 *address)
{
	return tune(socket(address->sin6_family,
			   SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static int fail(int fd)
{
	int err = errno;

	close(fd);
	return -err;
}

/* The port is at the same offset in both families. */
static int bind_port(int fd, struct sockaddr_in6 address, long port)
{
	address.sin6_port = htons((uint16_t) port);
	return bind(fd, (struct sockaddr *) &address, length_of(&address));
}

/* A site that has opened a range of ports for the core means us too. */
static int bind_in_range(int fd, const struct sockaddr_in6 *address)
{
	long low = strtol(getenv("FI_TCP_PORT_LOW_RANGE") ?: "0", NULL, 0);
	long high = strtol(getenv("FI_TCP_PORT_HIGH_RANGE") ?: "0", NULL, 0);

	if (low <= 0 || low > high || high > UINT16_MAX)
		low = high = 0;
	/* The core's endpoints take the range from the bottom. */
	while (bind_port(fd, *address, high)) {
		if (high-- == low)
			return -1;
	}
	return 0;
}

int gpupipe_tcp_listen(struct sockaddr_in6 *address)
{
	socklen_t len = sizeof(*address);
	int fd = open_socket(address);

	if (fd >= 0 && (bind_in_range(fd, address) || listen(fd, SOMAXCONN) ||
			getsockname(fd, (struct sockaddr *) address, &len)))
		return fail(fd);
	return fd;
}

int gpupipe_tcp_connect(const struct sockaddr_in6 *from,
			const struct sockaddr_in6 *to)
{
	int fd = open_socket(from);

	if (fd >= 0 &&
	    (bind_port(fd, *from, 0) ||
	     (connect(fd, (const struct sockaddr *) to, length_of(to)) &&
	      errno != EINPROGRESS)))
		return fail(fd);
	return fd;
}

int gpupipe_tcp_accept(int listener)
{
	return tune(
		accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

/* Moves the header, and a payload if given one. Returns 0 once all has moved.
 */
static int transfer(struct gpupipe_tcp_connection *connection,
		    const struct gpupipe_core_move *payload, bool sends)
{
	size_t len = payload ? payload->len : 0;
	size_t in_header = gpupipe_min(connection->done, HEADER_BYTES);
	size_t in_payload = connection->done - in_header;
	struct iovec parts[] = {
		{(char *) connection->header + in_header,
		 HEADER_BYTES - in_header},
		{len ? (char *) payload->base + in_payload : NULL,
		 len - in_payload}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
	ssize_t ret = sends ? sendmsg(connection->fd, &message, MSG_NOSIGNAL)
			    : recvmsg(connection->fd, &message, 0);

	if (ret <= 0)
		return ret && errno == EAGAIN ? -FI_EAGAIN : -FI_ECONNRESET;
	if (len && payload->demotes && (size_t) ret > parts[0].iov_len)
		gpupipe_cache_demote(parts[1].iov_base,
				     (size_t) ret - parts[0].iov_len);
	connection->done += (size_t) ret;
	if (connection->done < HEADER_BYTES + len)
		return -FI_EAGAIN;
	connection->done = 0;
	return 0;
}

/* A new socket always has room for it. */
static int send_hello(struct gpupipe_tcp_connection *connection,
		      uint64_t secret)
{
	connection->header[0] = secret;
	connection->header[1] = connection->token;
	return transfer(connection, NULL, true) ? -FI_ECONNREFUSED : 0;
}

/* The sender echoes the hello, and so shows that it knows the token. */
static int shake_hands(struct gpupipe_tcp_connection *connection,
		       uint64_t secret)
{
	struct gpupipe_tcp_peer *peer = connection->peer;
	int ret;

	if (peer)
		secret = peer->name.secret;
	if (connection->state == GPUPIPE_TCP_CONNECTING) {
		connection->state = GPUPIPE_TCP_HANDSHAKE;
		return send_hello(connection, secret);
	}
	ret = transfer(connection, NULL, false);
	if (ret)
		return ret;
	if (connection->header[0] != secret)
		return -FI_EACCES;
	connection->state = GPUPIPE_TCP_ESTABLISHED;
	if (peer) {
		atomic_store(&peer->token, connection->token);
		return 0;
	}
	connection->token = connection->header[1];
	return send_hello(connection, secret);
}

static void finish(struct gpupipe_tcp_job *job, struct gpupipe_list *finished)
{
	gpupipe_list_remove(&job->link);
	gpupipe_list_append(finished, &job->link);
}

/* Nothing is sent to a sender, so a readable socket has been closed. */
static int send_next(struct gpupipe_tcp_connection *connection,
		     struct gpupipe_list *finished)
{
	struct gpupipe_tcp_job *job;
	char byte;
	int ret;

	if (gpupipe_list_empty(&connection->jobs))
		return recv(connection->fd, &byte, 1, 0) < 0 && errno == EAGAIN
			       ? -FI_EAGAIN
			       : -FI_ECONNRESET;
	job = gpupipe_list_first(&connection->jobs, struct gpupipe_tcp_job,
				 link);
	connection->header[0] = job->move->label;
	connection->header[1] = job->move->len;
	ret = transfer(connection, job->move, true);
	if (!ret)
		finish(job, finished);
	return ret;
}

/* A frame is sent only once its receive is posted, so any other is an error. */
static int match_header(struct gpupipe_tcp_connection *connection)
{
	struct gpupipe_tcp_job *job;
	int ret = transfer(connection, NULL, false);

	if (ret)
		return ret;
	gpupipe_list_foreach(&connection->jobs, job, link) {
		if (job->move->label == connection->header[0] &&
		    job->move->len == connection->header[1]) {
			connection->current = job;
			connection->done = HEADER_BYTES;
			return 0;
		}
	}
	return -FI_EIO;
}

static int receive_next(struct gpupipe_tcp_connection *connection,
			struct gpupipe_list *finished)
{
	int ret = connection->current ? 0 : match_header(connection);
	struct gpupipe_tcp_job *job = connection->current;

	if (!ret)
		ret = transfer(connection, job->move, false);
	if (!ret) {
		finish(job, finished);
		connection->current = NULL;
	}
	return ret;
}

int gpupipe_tcp_progress(struct gpupipe_tcp_connection *connection,
			 uint64_t secret, struct gpupipe_list *finished)
{
	int ret;

	if (connection->state != GPUPIPE_TCP_ESTABLISHED)
		ret = shake_hands(connection, secret);
	else if (connection->peer)
		ret = receive_next(connection, finished);
	else
		ret = send_next(connection, finished);
	if (ret && ret != -FI_EAGAIN)
		return ret;
	return connection->peer || gpupipe_list_empty(&connection->jobs)
		       ? EPOLLIN
		       : EPOLLOUT;
}
