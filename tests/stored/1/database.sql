BEGIN TRANSACTION;
CREATE TABLE catengine_instruments (
	digest TEXT NOT NULL, 
	created TEXT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "catengine_instruments" VALUES('6585fb65ef14b93c','2026-12-31T09:04:41.618Z','{"format":1,"name":"t","bank":{"items":[{"id":"sad","a":2.1,"b":[-0.4,0.6],"model":"grm","first_code":1,"reverse":false,"merged":[],"critical":null,"label":"mood","content":"mind","options":["never","some","often"],"se":[]},{"id":"calm","a":1.3,"b":[-1.0,0.2],"model":"gpcm","first_code":1,"reverse":true,"merged":[],"critical":null,"label":"calm","content":"mind","options":[],"se":[]},{"id":"tired","a":1.7,"b":[0.1],"model":"grm","first_code":1,"reverse":false,"merged":[[3,2]],"critical":null,"label":"energy","content":"body","options":[],"se":[]},{"id":"harm","a":2.4,"b":[1.2,1.9],"model":"grm","first_code":1,"reverse":false,"merged":[],"critical":2,"label":"self-harm","content":"mind","options":[],"se":[]}],"group_by":"sex","groups":{"m":[{"id":"sad","a":1.8,"b":[-0.1,0.9],"model":"grm","first_code":1,"reverse":false,"merged":[],"critical":null,"label":"","content":"","options":[],"se":[]}]},"about":{"format":1,"title":"An invented bank","source":"","population":"","terms":"","notes":[],"scale":{"name":"T","mean":50.0,"sd":10.0}},"name":"bank","read_as":"GPCM and GRM, logistic metric (D = 1), from thresholds; reverse-scored: calm"},"protocol":{"format":1,"title":"Screener for a sum of 8 or more (matching θ = 0.41), on bank bank","notes":["To catch: a sum of 8 or more (matching θ = 0.41).","Items asked: 2.20 of 4 on average (95% CI 2.20 to 2.20), at most 4 without a skip.","By class: 1.88 items for those above, 2.38 for those below.","Sensitivity: 100.00% (95% CI 100.00 to 100.00), for a target of 90%.","Specificity: 90.59% (95% CI 90.46 to 90.72), for a target of 90%.","Always asked: harm.","Judged on: 300,000 fresh generated respondents with standard normal θ, so these figures trust the model.","Search: exact backward induction; 4 nodes."],"estimator":"eap","min_items":1,"max_items":null,"cut":null,"cut_sum":8,"first_code":null,"always":[],"ask_critical":true,"prior":{"mean":0.0,"sd":1.0},"scale":null,"select":{"start_theta":null,"first":[],"randomesque":1,"content":{},"never_together":[],"kind":"mfi-cut"},"stop":[{"kind":"curtail"}],"tree":{"bank":"95ca1d39621aed14","nodes":[{"item":"harm","next":[2,"above","above"]},{"item":"sad","next":["below",3,"above"]},{"item":"calm","next":[4,"below","below"]},{"item":"tired","next":["below","above","above"]}]}},"wording":{"format":1,"language":"en","direction":"ltr","title":"An invented bank","instructions":"","options":[],"help":{"text":"If you are in danger or thinking of harming yourself, call your local emergency number or crisis line now.","links":[]},"interface":{"question":"Question {n}","next":"Next","back":"Back","skip":"Skip this question","choose":"Choose an answer, or skip this question.","help":"Need help now?","done":"Thank you. You have finished.","again":"Start again for another person","offline":"The connection was lost. Trying again…","failed":"This questionnaire cannot continue. Please tell the person who invited you.","above":"Your answers are above this questionnaire''s cut-off.","below":"Your answers are below this questionnaire''s cut-off.","score":"Your score: {score}"},"items":{"sad":{"text":"Mood","options":["never","some","often"]},"calm":{"text":"Calm","options":["Answer 1","Answer 2","Answer 3"]},"tired":{"text":"Energy","options":["Answer 1","Answer 2","Answer 3"]},"harm":{"text":"Self-harm","options":["Answer 1","Answer 2","Answer 3"]}},"preview":true}}');
CREATE TABLE catengine_sessions (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	test TEXT NOT NULL, 
	instrument TEXT NOT NULL, 
	participant TEXT, 
	"group" TEXT, 
	seed BIGINT NOT NULL, 
	started TEXT NOT NULL, 
	updated TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	pending TEXT, 
	flagged BOOLEAN NOT NULL, 
	log JSON NOT NULL, 
	result JSON NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(instrument) REFERENCES catengine_instruments (digest)
);
INSERT INTO "catengine_sessions" VALUES(1,'cb22047e8b48dedacf3233fe412073bc','t','6585fb65ef14b93c','generated-1',NULL,0,'2026-12-31T09:04:41.705Z','2026-12-31T09:04:41.722Z',1,NULL,1,'[["harm", 2, "2026-12-31T09:04:41.722Z"]]','{"theta": 0.9928203078899653, "se": 0.6264675694125145, "unbounded": null, "score": 59.92820307889966, "score_se": 6.2646756941251445, "classification": "above", "decided": true, "stopped_by": "tree", "n_items": 1, "skipped": [], "flags": ["harm"], "unanswered_critical": [], "preview": true, "version": "0.1.0"}');
INSERT INTO "catengine_sessions" VALUES(2,'dfe2f904c916fb79b48e0fac4b81feb9','t','6585fb65ef14b93c',NULL,NULL,0,'2026-12-31T09:04:41.740Z','2026-12-31T09:04:41.747Z',1,'sad',0,'[["harm", 1, "2026-12-31T09:04:41.747Z"]]','{"theta": -0.23944857156705437, "se": 0.8669116988682797, "unbounded": null, "score": 47.60551428432946, "score_se": 8.669116988682797, "classification": null, "decided": null, "stopped_by": null, "n_items": 1, "skipped": [], "flags": [], "unanswered_critical": [], "preview": true, "version": "0.1.0"}');
CREATE TABLE catengine_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT catengine_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "catengine_version" VALUES('1');
CREATE INDEX catengine_sessions_flagged ON catengine_sessions (flagged, number);
CREATE INDEX catengine_sessions_participant ON catengine_sessions (participant, number);
COMMIT;
