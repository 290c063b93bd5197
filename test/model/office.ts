import { makeNode, ZONE } from '../../bench/room/objects.js';
import { enterOperationReport, enterReport, openAccount } from '../../model/admission/books.js';
import { decide, enterRuling } from '../../model/admission/decide.js';
import { surveyOf } from '../../model/admission/survey.js';
import { resolvePolicy } from '../../model/policy-layers.js';

/**
 * Admission's books with a cluster around them, and none of Temporal. A name says what its machine is: `c1` is in the
 * control plane, and `b2` is a worker in zone b.
 */
export class Office {
  books = { seats: new Map(), accounts: new Map() };
  now = Date.parse('2026-03-02T12:00:00Z');
  /** By Node name: since when it is silent. */
  silent = new Map();
  cordoned = new Set();
  /** Kubernetes cannot be asked. */
  blind = false;
  rulings = new Map();
  chores = [];

  constructor(
    public names,
    public budgets = [],
  ) {}

  admit(id, kind, names, policy = {}, { last = [], launched = true } = {}) {
    const operation = { id, kind, size: names.length, startedAt: this.now, policy: resolvePolicy(kind, {}, policy) };
    const members = names.map((name) => ({
      name,
      nodeUid: name,
      controlPlane: name.startsWith('c'),
      down: this.silent.has(name),
      last: last.includes(name),
    }));
    openAccount(this.books, operation, members);
    for (const name of names) this.books.seats.get(name).labels = { [ZONE]: name[0] };
    this.tell(id, { launched });
    return this;
  }

  tell(id, news) {
    const { launched, paused, cancelled } = this.books.accounts.get(id);
    enterOperationReport(this.books, { id, launched, paused, cancelled, ...news }, this.now);
    return this;
  }

  resume = (id) => this.tell(id, { paused: false, resumed: true });

  /** As a machine's workflow reports. To ask for a slot again it takes a new ticket. */
  report(name, state, more = {}) {
    const { operation, ticket, forced, insists, committed } = this.books.seats.get(name);
    const standing = { state, ticket: ticket + Number(state === 'waiting'), forced, insists, committed, ...more };
    enterReport(this.books, { name, operation, ...standing });
    return this;
  }

  fallSilent(...names) {
    this.now += 1000;
    for (const name of names) this.silent.set(name, this.now);
    return this;
  }

  survey() {
    const nodes = this.names.map((name) => {
      const node = makeNode(name, {}, { [ZONE]: name[0] });
      const since = this.silent.get(name);
      node.spec.unschedulable = this.cordoned.has(name);
      if (since) node.status.conditions = [{ type: 'Ready', status: 'Unknown', lastTransitionTime: iso(since) }];
      return node;
    });
    return this.blind ? undefined : surveyOf(nodes, this.budgets, this.now);
  }

  /** Runs rounds until no chore is left, each chore succeeding. Returns who was given a slot. */
  rounds(onGrant = (_seat, _account) => {}) {
    const granted = [];
    for (let busy = true; busy; ) {
      const rulings = decide(this.books, this.survey());
      for (const ruling of rulings) {
        for (const seat of ruling.grants) onGrant(seat, ruling.account);
        granted.push(...ruling.grants.map(({ name }) => name));
        enterRuling(ruling);
        this.rulings.set(ruling.account.id, ruling);
      }
      for (const { account, chore } of rulings) if (chore) this.#do(account, chore);
      busy = rulings.some(({ chore }) => chore);
    }
    return granted;
  }

  notice = (id) => this.rulings.get(id).notice;

  #do(account, chore) {
    if (this.chores.push(`${chore} ${account.id}`) > 10_000) throw new Error(`The chores never end: ${chore}`);
    if (chore === 'settle') this.books.accounts.delete(account.id);
    const effects = {
      suspend: { controllers: 'suspended' },
      restore: { controllers: 'running' },
      mark: { marked: true },
      tidy: { untidy: false },
    };
    Object.assign(account, effects[chore]);
  }
}

const iso = (time) => new Date(time).toISOString();

/** `named('a', 3)` is a1, a2 and a3. */
export const named = (letter, count) => Array.from({ length: count }, (_, index) => `${letter}${index + 1}`);
