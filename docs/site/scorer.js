// Sphinx's default weights for search results, except that the parameters of C and C++ functions come last.
var Scorer = {
  score: ([, , , description, score]) => (/parameter, in/.test(description) ? -100 : score),
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
