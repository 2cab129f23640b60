// An HTTP back end that writes a record of each message it takes. It answers after DELAY
// milliseconds, and fails the first attempt of one message in FAIL_EVERY (0: of none).
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common.h"

enum { STREAMS = 4096, CHUNK = 65536 };

static const char ACCEPTED[] = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";
static const char FAILED[] = "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n";

static buffer requests[STREAMS];
static uint64_t delay, fail_every;

// With one delay for all, answers fall due in the order of their requests.
static struct {
  int stream;
  uint64_t due;
  const char *text;
} answers[STREAMS];
static size_t first_answer, next_answer;

static bool fails(uint64_t number) {
  static buffer failed;
  if (!fail_every || (number + 1) % fail_every) return false;
  size_t index = number / fail_every;
  for (; failed.size <= index; failed.data[failed.size++] = 0) reserve(&failed, 1);
  if (failed.data[index]) return false;
  failed.data[index] = true;
  return true;
}

static void read_request(int stream) {
  buffer *request = &requests[stream];
  reserve(request, CHUNK);
  ssize_t size = recv(stream, request->data + request->size, request->capacity - request->size, 0);
  if (size <= 0) {
    request->size = 0;
    close(stream);
    return;
  }
  request->size += size;
  if (!http_length(request)) return;
  bool failing = fails(mark_number(request->data, request->size));
  if (!failing) mark_record(request->data, request->size);
  request->size = 0;
  size_t slot = next_answer++ % STREAMS;
  answers[slot].stream = stream;
  answers[slot].due = now() + delay;
  answers[slot].text = failing ? FAILED : ACCEPTED;
}

// Returns the milliseconds until the next answer is due, or -1.
static int send_due_answers(void) {
  for (; first_answer < next_answer; first_answer++) {
    size_t slot = first_answer % STREAMS;
    int64_t wait = answers[slot].due - now();
    if (wait > 0) return (wait + 999) / 1000;
    send(answers[slot].stream, answers[slot].text, strlen(answers[slot].text), MSG_NOSIGNAL);
  }
  return -1;
}

static void watch(int poller, int stream) {
  if (stream < 0 || stream >= STREAMS) fail("too many connections");
  setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  epoll_ctl(poller, EPOLL_CTL_ADD, stream, &(struct epoll_event){EPOLLIN, {.fd = stream}});
}

int main(int argc, char **argv) {
  if (argc != 5) fail("usage: backend HOST PORT DELAY FAIL_EVERY");
  delay = atoi(argv[3]) * 1000;
  fail_every = atoi(argv[4]);
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {inet_addr(argv[1])}, {0}};
  int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, STREAMS))
    fail("listening: %m");
  watch(poller, listener);
  for (struct epoll_event events[256];; fflush(stdout)) {
    int count = epoll_wait(poller, events, 256, send_due_answers());
    for (int i = 0; i < count; i++) {
      if (events[i].data.fd == listener) {
        watch(poller, accept(listener, NULL, NULL));
      } else {
        read_request(events[i].data.fd);
      }
    }
  }
}
