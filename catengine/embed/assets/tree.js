// A backend for the widget that walks a written-out tree, in place of a service.
class CatengineTree {
  constructor(tree, participant) {
    this.tree = tree;
    this.memory = new (customElements.get("catengine-test").Memory)(participant, [tree.digest]);
  }

  async open() {
    this.log = this.memory.get() ?? [];
    return this.state();
  }

  async send(kind, { item, response }) {
    this.log.push({ item, response });
    this.memory.set(this.log);
    return this.state();
  }

  forget() {
    this.memory.set(null);
  }

  // After a change the path can differ. An answer that was given before is used again, not asked again.
  state() {
    const { nodes, questions } = this.tree;
    const given = new Map(this.log.map(({ item, response }) => [item, response]));
    const history = [];
    let node = nodes[0];
    while (given.has(node.item)) {
      const question = questions[node.item];
      const response = given.get(node.item);
      history.push({ item: question, response });
      node = nodes[response === null ? node.skip : node.next[response - question.options[0].code]];
    }
    const endorsed = this.log.filter(({ item, response }) => questions[item].help_on.includes(response));
    const state = { id: null, history, flags: [...new Set(endorsed.map(({ item }) => item))] };
    if (node.item) return { ...state, item: questions[node.item] };
    const forHost = {
      answers: history.map(({ item, response }) => ({ item: item.id, response })),
      classification: node.classification ?? null,
      decided: node.classification ? node.decided : null,
      theta: node.theta ?? null,
      too_many_skips: node.cut_short,
    };
    return { ...state, item: null, forHost };
  }
}
